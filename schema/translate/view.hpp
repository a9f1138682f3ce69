#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "schema/model/dialect.hpp"
#include "schema/translate/typed_sql.hpp"

namespace penstock {

// A table or a query on the target. Its columns are keyed by their source names.
struct relation {
  std::string sql;
  std::vector<std::pair<std::string, typed_sql>> columns;  // the SQL starts with the unqualified target name
  // Set for a view whose quotients keep hidden digits when MySQL merges it into an outer query: its query before
  // rounding, with the same columns in the same order.
  std::shared_ptr<const relation> merged_query;
};

// Resolves a source table or view. Throws untranslatable_error if it is not on the target.
using relation_source = std::function<relation(const source_name&)>;

// The PostgreSQL query that gives the view's rows, in columns c0, c1 and so on. `definition` is the output of
// SHOW CREATE VIEW. Throws untranslatable_error.
relation translate_view(std::string_view definition, const std::string& database, const dialect& server,
                        const relation_source& find_relation);

}  // namespace penstock
