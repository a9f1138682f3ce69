#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "connectors/mysql/session.hpp"
#include "schema/model/source_table.hpp"
#include "schema/values/value.hpp"

namespace penstock::mysql {

// Parses the text of a result cell that is not NULL; of an ENUM, SET or BIT, its number. The result may point into
// `text` or `scratch`. Throws malformed_data_error.
value parse_cell(std::string_view text, const column_type& type, std::string& scratch);

// Receives one value per column of the table; unselected columns are NULL. The values are valid only during the call.
using row_handler = std::function<void(std::span<const value>)>;

// Runs SELECT `columns` FROM `table` `clauses`, and streams the rows to `on_row`.
void read_rows(session& source, const source_table& table, std::span<const std::size_t> columns,
               const std::string& clauses, const row_handler& on_row);

}  // namespace penstock::mysql
