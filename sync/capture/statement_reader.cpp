#include "sync/capture/statement_reader.hpp"

#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/table_parser.hpp"

namespace penstock {
namespace {

// Empty for an id that the source does not list.
std::string get_collation_name(const mysql::server_info& source, std::uint32_t id) {
  const auto found = source.collations.find(id);
  return found == source.collations.end() ? "" : found->second;
}

// The source's dialect, with the default collations of the session that ran `query`.
dialect build_session_dialect(const mysql::event::query& query, const mysql::server_info& source) {
  dialect result = source.sql_dialect;
  const auto set_default_collation = [&](std::uint32_t id) {
    const std::string collation = get_collation_name(source, id);
    const auto found = result.charsets.find(get_collation_charset(collation));
    if (found != result.charsets.end()) found->second.default_collation = collation;
  };
  if (query.utf8mb4_collation != 0) set_default_collation(query.utf8mb4_collation);
  if (query.default_collations) {
    // SHOW CHARACTER SET reflects the server's character_set_collations, which the session's value replaces.
    for (auto& [name, info] : result.charsets) {
      if (info.default_collation.contains("_uca1400")) info.default_collation = name + "_general_ci";
    }
    for (const auto& [charset_id, collation_id] : *query.default_collations) set_default_collation(collation_id);
  }
  return result;
}

}  // namespace

source_statement read_statement(const mysql::event::query& query, const mysql::server_info& source,
                                const charset_source& charsets) {
  // MariaDB has logged the setting, as a flag, since 10.10.
  const bool logs_timestamp_flag = source.sql_dialect.is_mariadb && source.sql_dialect.version >= 101001;
  source_statement result{
      .logged = {.database = std::string(query.database),
                 .mode = query.mode,
                 .unix_microseconds = query.unix_microseconds,
                 .time_zone = std::string(query.time_zone),
                 .explicit_timestamp_defaults = query.explicit_timestamp_defaults.value_or(
                     !logs_timestamp_flag && source.is_on("explicit_defaults_for_timestamp")),
                 .client_charset = get_collation_charset(get_collation_name(source, query.client_collation)),
                 .connection_charset = get_collation_charset(get_collation_name(source, query.connection_collation))},
      .sql_dialect = build_session_dialect(query, source),
      .server_collation = get_collation_name(source, query.server_collation)};
  logged_statement& logged = result.logged;

  // The server logs CREATE TABLE ... SELECT as SHOW CREATE TABLE output in UTF-8, whatever the client's character
  // set. A client may have sent the same bytes, so the definition then has to be read from the source.
  const bool is_charset_ambiguous =
      !is_ascii(query.sql) && !logged.client_charset.starts_with("utf8") &&
      (logged.client_charset.empty() || (is_show_create_output(query.sql) && is_clean_utf8(query.sql)));
  byte_buffer sql;
  const conversion_status status = charsets(is_charset_ambiguous ? "" : logged.client_charset)->convert(query.sql, sql);
  logged.sql = sql.view();
  result.is_exact = !query.failed && !query.has_unread_settings && !is_charset_ambiguous &&
                    status == conversion_status::none && !has_unknown_mode(logged, result.sql_dialect);
  return result;
}

}  // namespace penstock
