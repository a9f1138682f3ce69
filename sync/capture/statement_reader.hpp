#pragma once

#include "connectors/mysql/binlog/event.hpp"
#include "connectors/mysql/server_info.hpp"
#include "schema/catalog/catalog.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/values/charset.hpp"

namespace penstock {

// Converts the statement of `query` to UTF-8, and resolves its session settings against `source`.
source_statement read_statement(const mysql::event::query& query, const mysql::server_info& source,
                                const charset_source& charsets);

}  // namespace penstock
