#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/catalog/catalog.hpp"

namespace penstock {

// Statements that run atomically, and whose failure is reported but is not an error.
struct optional_step {
  std::vector<std::string> sql;
  std::string description;
};

// Commits each step that the target accepts. Returns the description and server error of each other step.
std::vector<std::string> run_optional_steps(postgres::session& target, const std::vector<optional_step>& steps);

// Maps the quoted table name and the name of each foreign key, CHECK and unique constraint to whether it is validated.
std::map<std::pair<std::string, std::string>, bool> read_constraints(postgres::session& target);

// Re-enables suspended triggers, restores suspended foreign keys as NOT VALID, and drops penstock's lookup indexes.
// Returns the steps that failed. Idempotent.
std::vector<std::string> restore_constraints(postgres::session& target, const catalog& tables);

}  // namespace penstock
