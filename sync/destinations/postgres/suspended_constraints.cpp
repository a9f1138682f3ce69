#include "sync/destinations/postgres/suspended_constraints.hpp"

#include "connectors/postgres/introspection.hpp"

namespace penstock {
namespace {

constexpr std::size_t steps_per_transaction = 100;

// Returns the server error, if there is one.
std::optional<std::string> try_run_in_transaction(postgres::session& target, std::span<const optional_step> steps) {
  try {
    postgres::transaction transaction(target);
    for (const optional_step& step : steps) {
      for (const std::string& sql : step.sql) target.defer({sql});
    }
    transaction.commit();
    return std::nullopt;
  } catch (const postgres::server_error& error) {
    return error.what();
  }
}

}  // namespace

std::vector<std::string> run_optional_steps(postgres::session& target, const std::vector<optional_step>& steps) {
  std::vector<std::string> failures;
  for (const auto& batch : steps | std::views::chunk(steps_per_transaction)) {
    if (!try_run_in_transaction(target, batch)) continue;
    for (const optional_step& step : batch) {
      if (const auto server_message = try_run_in_transaction(target, {&step, 1}))
        failures.push_back(step.description + ": " + *server_message);
    }
  }
  return failures;
}

std::map<std::pair<std::string, std::string>, bool> read_constraints(postgres::session& target) {
  std::map<std::pair<std::string, std::string>, bool> constraints;
  for (const result_row& row : target.query(
           "SELECT nspname, relname, conname, convalidated FROM pg_constraint JOIN pg_class c ON c.oid = conrelid "
           "JOIN pg_namespace n ON n.oid = relnamespace WHERE contype IN ('f', 'c', 'u')")) {
    constraints[{target_name{row[0], row[1]}.to_sql(), row[2]}] = row.get_bool(3);
  }
  return constraints;
}

std::vector<std::string> restore_constraints(postgres::session& target, const catalog& tables) {
  auto current_constraints = read_constraints(target);
  std::vector<optional_step> steps;
  std::set<target_name> task_tables;
  for (const auto& [id, table] : tables.tables) {
    task_tables.insert(table.model.name);
    for (const suspended_constraint& constraint : table.suspended_constraints) {
      if (!constraint.is_trigger &&
          !current_constraints.emplace(std::pair(constraint.table, constraint.name), false).second)
        continue;
      steps.push_back({{postgres::build_restore_statement(constraint)},
                       fmt::format("{} {} of {}", constraint.name, constraint.definition, constraint.table)});
    }
  }
  for (const result_row& row : target.query(
           "SELECT schemaname, tablename, indexname FROM pg_indexes WHERE starts_with(indexname, '_penstock_')")) {
    if (task_tables.contains({row[0], row[1]}))
      steps.push_back({{"DROP INDEX " + target_name{row[0], row[2]}.to_sql()}, "DROP INDEX " + row[2]});
  }
  return run_optional_steps(target, steps);
}

}  // namespace penstock
