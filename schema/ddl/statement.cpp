#include "schema/ddl/statement.hpp"

#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/table_parser.hpp"

namespace penstock {
namespace {

// Bits of sql_mode, the same in MySQL and MariaDB.
constexpr std::uint64_t strict_mode_mask = 3U << 21;
constexpr std::uint64_t no_auto_value_on_zero = 1ULL << 19;

constexpr std::string_view objects_without_rows =
    "user role procedure function trigger event server tablespace logfile instance resource spatial undo package "
    "aggregate library sequence";

class statement_classifier {
 public:
  statement_classifier(token_stream& tokens, const std::string& database) : tokens_(tokens), database_(database) {}

  ddl_statement classify() {
    // MariaDB's ANALYZE executes a statement.
    if (tokens_.peek().is("analyze") && !tokens_.peek(1).is_any("table tables no_write_to_binlog local"))
      return ddl::statement_format_write{};
    if (tokens_.accept_any("grant revoke flush analyze optimize install uninstall") || tokens_.accept("rename user") ||
        tokens_.accept("set password") || tokens_.accept("set default role") || tokens_.at_end()) {
      return ddl::ignored_statement{};
    }
    if (tokens_.accept("create")) return classify_create();
    if (tokens_.accept("alter")) return classify_alter();
    if (tokens_.accept("drop")) return classify_drop();
    if (tokens_.accept("rename") && tokens_.accept_any("table tables")) return classify_rename();
    if (tokens_.accept("truncate")) {
      tokens_.accept("table");
      return ddl::truncate_table{read_table_name()};
    }
    if (tokens_.peek().is_any("insert replace delete")) {
      return writes_system_table() ? ddl_statement(ddl::ignored_statement{}) : ddl::statement_format_write{};
    }
    if (tokens_.accept("repair")) {
      tokens_.accept_any("no_write_to_binlog local");
      if (tokens_.accept_any("table tables")) return ddl::repair_tables{read_table_names()};
      if (tokens_.accept("view")) return ddl::ignored_statement{};
    }
    return ddl::statement_format_write{};
  }

 private:
  source_name read_table_name() { return tokens_.read_table_name(database_); }

  // Managed services log heartbeats as statements on `mysql` tables, which cannot have triggers.
  bool writes_system_table() {
    if (!tokens_.accept("insert into") && !tokens_.accept("replace into") && !tokens_.accept("delete from"))
      return false;
    return read_table_name().database == "mysql";
  }

  std::vector<source_name> read_table_names() {
    std::vector<source_name> names;
    do {
      names.push_back(read_table_name());
    } while (tokens_.accept(","));
    return names;
  }

  // Skips ALGORITHM, DEFINER and SQL SECURITY, then classifies a view or an object that has no rows.
  ddl_statement classify_other_object() {
    if (tokens_.peek().is_any("algorithm definer sql")) {
      while (!tokens_.peek().is_any("view procedure function trigger event package aggregate") ||
             tokens_.peek(1).is("@")) {
        tokens_.skip();
      }
    }
    if (tokens_.accept("view") || tokens_.peek(1).is_any("duality relational")) return ddl::change_views{};
    return tokens_.peek().is_any(objects_without_rows) ? ddl_statement(ddl::ignored_statement{})
                                                       : ddl::statement_format_write{};
  }

  ddl_statement classify_index_statement() {
    while (!tokens_.accept("on")) tokens_.next();
    return ddl::alter_table{read_table_name()};
  }

  ddl_statement classify_database_statement(ddl::define_database result) {
    result.if_not_exists = tokens_.accept("if not exists");
    // COMMENT and ENCRYPTION are also valid database names.
    const bool starts_with_option = tokens_.peek().is_any("default character char charset collate read") ||
                                    tokens_.peek(1).is("=") || tokens_.peek(1).kind == token_kind::string;
    result.name = result.is_new || !starts_with_option ? tokens_.read_name() : database_;
    table_options options;
    while (!tokens_.at_end()) {
      if (!parse_table_option(tokens_, options)) tokens_.next();
    }
    if (options.has_collation()) result.collation = options.get_collation("", tokens_.get_server());
    return result;
  }

  ddl_statement classify_create() {
    const bool replaces = tokens_.accept("or replace");
    if (tokens_.accept("temporary")) return ddl::ignored_statement{};
    if (tokens_.accept_any("database schema"))
      return classify_database_statement({.is_new = true, .replaces = replaces});
    if (tokens_.peek(1).is("index")) tokens_.accept_any("unique fulltext spatial vector");
    if (tokens_.accept("index")) return classify_index_statement();
    if (!tokens_.accept("table")) return classify_other_object();
    ddl::create_table result{.if_not_exists = tokens_.accept("if not exists"), .replaces = replaces};
    result.name = read_table_name();
    if (tokens_.accept("like") || tokens_.accept("( like")) result.like = read_table_name();
    return result;
  }

  ddl_statement classify_alter() {
    if (tokens_.accept_any("database schema")) return classify_database_statement({});
    while (tokens_.accept_any("online ignore")) {
    }
    if (!tokens_.accept("table")) return classify_other_object();
    tokens_.accept("if exists");
    ddl::alter_table result{read_table_name()};
    try {
      read_other_tables(result);
    } catch (const syntax_error&) {
      result.is_parsed = false;
    }
    return result;
  }

  void read_other_tables(ddl::alter_table& result) {
    while (!tokens_.at_end()) {
      if (tokens_.peek_sequence("rename") && !tokens_.peek(1).is_any("column index key")) {
        tokens_.next();
        tokens_.accept_any("to as =");
        result.new_name = read_table_name();
      } else if (tokens_.accept("table")) {
        result.partner = read_table_name();
      } else {
        tokens_.skip();
      }
    }
  }

  ddl_statement classify_drop() {
    if (tokens_.accept("temporary")) return ddl::ignored_statement{};
    if (tokens_.accept("index")) return classify_index_statement();
    if (!tokens_.peek().is_any("table tables database schema")) return classify_other_object();
    const bool is_database = tokens_.next().is_any("database schema");
    tokens_.accept("if exists");
    if (is_database) return ddl::drop_database{tokens_.read_name()};
    return ddl::drop_tables{read_table_names()};
  }

  ddl_statement classify_rename() {
    ddl::rename_tables result;
    tokens_.accept("if exists");
    do {
      source_name from = read_table_name();
      skip_lock_wait(tokens_);
      tokens_.expect("to");
      result.pairs.emplace_back(std::move(from), read_table_name());
    } while (tokens_.accept(","));
    return result;
  }

  token_stream& tokens_;
  const std::string& database_;
};

}  // namespace

token_stream tokenize_statement(const logged_statement& statement, const dialect& server) {
  const auto has_flag = [&](mode_flag flag) { return has_mode(statement, flag, server); };
  token_stream tokens(statement.sql, server,
                      {.ansi_quotes = has_flag(mode_flag::ansi_quotes),
                       .no_backslash_escapes = has_flag(mode_flag::no_backslash_escapes),
                       .pipes_as_concat = has_flag(mode_flag::pipes_as_concat),
                       .real_as_float = has_flag(mode_flag::real_as_float),
                       .bracket_quotes = has_flag(mode_flag::bracket_quotes),
                       .is_logged = true});
  if (tokens.accept("set statement")) {
    while (!tokens.accept("for")) tokens.skip();
  }
  return tokens;
}

bool is_strict_mode(const logged_statement& statement) { return (statement.mode & strict_mode_mask) != 0; }

bool auto_increments_zero(const logged_statement& statement) { return (statement.mode & no_auto_value_on_zero) == 0; }

logged_statement remove_strict_mode(logged_statement statement) {
  statement.mode &= ~(strict_mode_mask | no_auto_value_on_zero);
  return statement;
}

void skip_lock_wait(token_stream& tokens) {
  if (tokens.accept("wait")) tokens.next();
  tokens.accept("nowait");
}

ddl_statement classify_statement(const logged_statement& statement, const dialect& server) {
  try {
    token_stream tokens = tokenize_statement(statement, server);
    return statement_classifier(tokens, statement.database).classify();
  } catch (const syntax_error&) {
    return ddl::statement_format_write{};
  }
}

}  // namespace penstock
