#include "sync/capture/reach_analyzer.hpp"

#include <algorithm>
#include <ranges>

#include <boost/scope/scope_exit.hpp>
#include <fmt/format.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "schema/ddl/session_settings.hpp"
#include "sync/capture/statement_reader.hpp"

namespace penstock {
namespace {

using change_type = definition_change::kind;

// Bounds the effect of a GRANT, and of DDL that was not logged.
constexpr std::chrono::seconds cache_lifetime{60};
// The tokens of a statement take many times its size in memory.
constexpr std::size_t max_statement_bytes = std::size_t{2} << 20;

struct unknown_reach_error : reportable_error {
  using reportable_error::reportable_error;
};

bool is_dml(const source_statement& text) {
  try {
    token_stream tokens = tokenize_statement(text.logged, text.sql_dialect);
    return tokens.peek().is_any("insert replace update delete load with select do analyze (");
  } catch (const syntax_error&) {
    return false;
  }
}

// Empty if the statement can write no rows other than those of a table that it creates.
std::optional<sql_references> find_statement_references(const source_statement& text, const ddl_statement& statement) {
  const bool is_write = std::holds_alternative<ddl::statement_format_write>(statement);
  try {
    token_stream tokens = tokenize_statement(text.logged, text.sql_dialect);

    if (!is_write) {
      // Only MariaDB lets CREATE TABLE ... SELECT write through a function.
      if (!text.sql_dialect.is_mariadb || !tokens.accept("create")) return std::nullopt;
      tokens.accept("or replace");
      tokens.accept("temporary");
      if (!tokens.accept("table")) return std::nullopt;
      while (!tokens.at_end() && !tokens.peek().is("select")) tokens.next();
      if (tokens.at_end()) return std::nullopt;
    }
    if (text.logged.sql.size() > max_statement_bytes) throw unknown_reach_error("it is too long to analyze");
    if (has_mode(text.logged, mode_flag::oracle_syntax, text.sql_dialect))
      throw unknown_reach_error("it ran under sql_mode ORACLE");
    return find_references(tokens, text.logged.database);
  } catch (const syntax_error&) {
    if (!is_write) return std::nullopt;
    throw unknown_reach_error("it cannot be parsed");
  }
}

std::optional<sql_references> parse_program(const mysql::program_name& program, const mysql::program_text& text,
                                            const dialect& server, const charset_source& charsets) {
  // Oracle's syntax calls routines without CALL and without parentheses.
  if (contains_name(text.sql_modes, "ORACLE")) return std::nullopt;
  const std::string sql = is_clean_utf8(text.sql) ? text.sql : charsets(text.charset_name)->convert(text.sql);
  token_stream tokens(sql, server,
                      {.ansi_quotes = contains_name(text.sql_modes, "ANSI_QUOTES"),
                       .no_backslash_escapes = contains_name(text.sql_modes, "NO_BACKSLASH_ESCAPES"),
                       .bracket_quotes = contains_name(text.sql_modes, "MSSQL")});
  try {
    return (program.type == "TABLE" ? find_merge_references : find_references)(tokens, program.name.database);
  } catch (const syntax_error&) {
    return std::nullopt;
  }
}

}  // namespace

// Follows the references of one statement. Names are those at the statement's position. Throws unknown_reach_error.
class reach_analyzer::traversal {
 public:
  traversal(reach_analyzer& analyzer, binlog_coordinate start) : analyzer_(analyzer), start_(start) {}

  statement_reach compute_reach(const sql_references& references) {
    visit_references(references);
    return std::move(reach_);
  }

 private:
  [[nodiscard]] source_name normalize(const source_name& name) const {
    return analyzer_.source_.sql_dialect.normalize_name(name);
  }

  [[noreturn]] void throw_missing_grant(const std::string& objects, const std::string& privileges,
                                        const std::string& scope) const {
    throw unknown_reach_error(
        {.message = fmt::format("the source user cannot read {}", objects),
         .hint = fmt::format("to avoid such reloads, run: GRANT {} ON {}.* TO {}", privileges,
                             scope == "*" ? scope : quote_mysql_identifier(scope), analyzer_.account_)});
  }

  [[noreturn]] static void throw_changed(const std::string& objects) {
    throw unknown_reach_error(fmt::format("later DDL may have changed {}", objects));
  }

  // The changes to `database` between the statement and the time when its definitions were read.
  std::vector<const definition_change*> list_later_changes(const std::string& database) {
    std::vector<const definition_change*> changes;
    const binlog_coordinate end = analyzer_.get_database(database).read_end.value_or(start_);
    const auto& all_changes = analyzer_.later_changes_;
    for (auto later = all_changes.upper_bound(start_); later != all_changes.end() && later->first < end; ++later) {
      const definition_change& change = later->second;
      if (change.name.database != database && change.what != change_type::unknown) continue;
      if (change.what == change_type::unknown || change.what == change_type::dropped_database)
        throw_changed("database " + database);
      changes.push_back(&change);
    }
    return changes;
  }

  // Returns the name that the table or view has in the cached directory.
  std::string follow_later_changes(const source_name& name, bool is_written) {
    source_name current = name;
    std::set<source_name> later_triggers;
    for (const definition_change* change : list_later_changes(name.database)) {
      if (change->what == change_type::created_trigger) later_triggers.insert(change->name);
      if (change->what == change_type::dropped_trigger && is_written && !later_triggers.contains(change->name))
        throw_changed("the triggers of " + name.to_text());
      if (change->name != current) continue;
      if (change->what == change_type::dropped_view || (change->what == change_type::dropped_table && is_written))
        throw_changed(name.to_text());
      if (change->what == change_type::changed_engine && is_written && !analyzer_.is_base_table_(name))
        reach_.may_write_myisam_tables = true;
      if (change->what == change_type::renamed_table) current = change->new_name;
      if (current.database != name.database) throw_changed(name.to_text());
    }
    return current.table;
  }

  const sql_references& get_program(const mysql::program_name& program) {
    if (const auto& references = analyzer_.get_program(program)) return *references;
    const std::string object = fmt::format("or analyze {} {}", to_lower(program.type), program.name.to_text());
    if (program.type == "VIEW") throw_missing_grant(object, "SHOW VIEW", program.name.database);
    throw_missing_grant(object, program.type == "TRIGGER" ? "TRIGGER" : "SELECT",
                        program.type == "TRIGGER" ? program.name.database : "*");
  }

  void visit_program(const mysql::program_name& program) {
    if (visited_programs_.insert(program).second) visit_references(get_program(program));
  }

  void visit_references(const sql_references& references) {
    reach_.assigned_columns.insert(references.assigned_columns.begin(), references.assigned_columns.end());
    for (const auto& [name, kinds] : references.written_tables) visit_written_table(normalize(name), kinds);
    for (const source_name& name : references.read_tables) visit_read_table(normalize(name));
    for (const source_name& name : references.called_routines) visit_routine(name, true);
    for (const source_name& name : references.possible_functions) visit_routine(name, false);
  }

  // The server's own databases have no triggers, and their views write nothing.
  [[nodiscard]] bool is_plain_table(const source_name& name) const {
    return name.database.empty() || is_one_of(name.database, "mysql information_schema performance_schema sys") ||
           analyzer_.new_tables_.contains(name);
  }

  void visit_written_table(const source_name& name, write_kinds kinds) {
    write_kinds& known_kinds = reach_.tables[name];
    const write_kinds previous_kinds = known_kinds;
    known_kinds.add(kinds);
    if (known_kinds == previous_kinds || is_plain_table(name)) return;
    const std::string table = follow_later_changes(name, true);
    const mysql::program_directory& directory = analyzer_.get_database(name.database).directory;
    if (!directory.lists_all_triggers)
      throw_missing_grant("the triggers of " + name.to_text(), "SELECT, TRIGGER", name.database);
    for (auto [entry, end] = directory.triggers.equal_range(table); entry != end; ++entry) {
      if (entry->second.events.intersects(kinds)) visit_program(entry->second.trigger);
    }
    const auto indirect = directory.indirect_tables.find(table);
    if (indirect == directory.indirect_tables.end()) return;
    const sql_references& definition = get_program(indirect->second);
    // A view may give a column another name.
    if (kinds.updates) reach_.assigned_columns.insert("*");
    for (const source_name& base_table : definition.read_tables) visit_written_table(normalize(base_table), kinds);
    visit_program(indirect->second);
  }

  // A view may call functions.
  void visit_read_table(const source_name& name) {
    if (is_plain_table(name) || analyzer_.is_base_table_(name)) return;
    const std::string table = follow_later_changes(name, false);
    const mysql::program_directory& directory = analyzer_.get_database(name.database).directory;
    if (!directory.lists_all_tables)
      throw_missing_grant("the definition of " + name.to_text(), "SELECT", name.database);
    const auto indirect = directory.indirect_tables.find(table);
    if (indirect != directory.indirect_tables.end() && indirect->second.type == "VIEW") visit_program(indirect->second);
  }

  void visit_routine(const source_name& called, bool must_exist) {
    const source_name name{normalize(called).database, to_lower(called.table)};
    for (const definition_change* change : list_later_changes(name.database)) {
      if (change->what == change_type::dropped_routine && change->name == name)
        throw_changed("routine " + called.to_text());
    }
    const mysql::program_directory& directory = analyzer_.get_database(name.database).directory;
    if (!directory.lists_all_routines) throw_missing_grant("the routines of " + name.database, "SELECT", "*");
    // The server also ignores the case and the accents of other letters.
    if (!directory.routines.contains(name.table) && (must_exist || !is_ascii(name.table)))
      throw unknown_reach_error(fmt::format("it calls {}, which the source does not list", called.to_text()));
    for (auto [entry, end] = directory.routines.equal_range(name.table); entry != end; ++entry)
      visit_program(entry->second);
  }

  reach_analyzer& analyzer_;
  binlog_coordinate start_;
  std::set<mysql::program_name> visited_programs_;
  statement_reach reach_;
};

reach_analyzer::reach_analyzer(mysql::endpoint server, const mysql::server_info& source, charset_source charsets,
                               std::function<bool(const source_name&)> is_base_table, std::stop_token stop)
    : server_(std::move(server)),
      source_(source),
      charsets_(std::move(charsets)),
      is_base_table_(std::move(is_base_table)),
      stop_(std::move(stop)) {}

statement_reach reach_analyzer::analyze_statement(const source_statement& text, const ddl_statement& statement,
                                                  const position& start) {
  statement_reach reach;
  try {
    reach.may_be_ddl = std::holds_alternative<ddl::statement_format_write>(statement) && !is_dml(text);
    if (reach.may_be_ddl) throw unknown_reach_error("its type is unknown");
    if (const auto references = find_statement_references(text, statement)) reach = compute_reach(*references, start);
  } catch (const unknown_reach_error& error) {
    reach.unknown_cause = error.info;
  }
  for (const definition_change& change : list_definition_changes(text, statement)) apply_change(change);
  return reach;
}

void reach_analyzer::apply_change(const definition_change& change) {
  const bool is_unknown = change.what == change_type::unknown;
  if (is_unknown) databases_.clear();
  databases_.erase(change.name.database);
  databases_.erase(change.new_name.database);
  if (is_unknown || change.what == change_type::created_trigger || change.what == change_type::dropped_database)
    std::erase_if(new_tables_, [&](const auto& name) { return is_unknown || name.database == change.name.database; });
  new_tables_.erase(change.name);
  if (change.what == change_type::created_table) new_tables_.insert(change.name);
}

// Definitions that are read during a traversal are only trusted by the next one, when the later changes are known.
statement_reach reach_analyzer::compute_reach(const sql_references& references, const position& start) {
  const boost::scope::scope_exit close_session([this] { session_.reset(); });
  const auto oldest_read_time = std::chrono::steady_clock::now() - cache_lifetime;
  // An XA transaction that is applied at its commit starts before the statements that were analyzed last.
  if (start.get_coordinate() < scan_start_) scanner_.reset();
  std::erase_if(databases_,
                [&](const auto& cached) { return !scanner_ || cached.second.read_time < oldest_read_time; });
  for (;;) {
    statement_reach reach;
    try {
      reach = traversal(*this, start.get_coordinate()).compute_reach(references);
    } catch (const unknown_reach_error& error) {
      reach.unknown_cause = error.info;
    }
    const auto is_new = [](const cached_database& cached) { return !cached.read_end; };
    if (std::ranges::none_of(databases_ | std::views::values, is_new)) return reach;
    const binlog_coordinate end = mysql::read_binlog_end(get_session(), source_);
    scan_later_changes(start, end);
    for (cached_database& cached : databases_ | std::views::values) cached.read_end = cached.read_end.value_or(end);
  }
}

mysql::session& reach_analyzer::get_session() {
  if (!session_) session_ = std::make_unique<mysql::session>(server_, stop_);
  if (account_.empty()) account_ = mysql::read_current_account(*session_);
  return *session_;
}

reach_analyzer::cached_database& reach_analyzer::get_database(const std::string& name) {
  if (!databases_.contains(name))
    databases_[name] = {.directory = mysql::read_program_directory(get_session(), name, source_.sql_dialect)};
  return databases_.at(name);
}

const std::optional<sql_references>& reach_analyzer::get_program(const mysql::program_name& program) {
  cached_database& cached = get_database(program.name.database);
  if (!cached.programs.contains(program)) {
    const auto text = mysql::read_program_text(get_session(), program);
    cached.programs[program] = text ? parse_program(program, *text, source_.sql_dialect, charsets_) : std::nullopt;
    cached.read_end.reset();
  }
  return cached.programs.at(program);
}

void reach_analyzer::scan_later_changes(const position& start, binlog_coordinate end) {
  if (!scanner_ || scanner_->get_coordinate() < start.get_coordinate()) {
    scanner_.emplace(mysql::reader_start{start}, source_.sql_dialect.is_mariadb);
    later_changes_.clear();
  }
  scan_start_ = start.get_coordinate();
  later_changes_.erase(later_changes_.begin(), later_changes_.lower_bound(scan_start_));
  const auto add_changes = [&](const auto&, const mysql::transaction_event& event) {
    const auto* query = std::get_if<mysql::event::query>(&event);
    if (query == nullptr || query->has_no_effect) return true;
    const source_statement text = read_statement(*query, source_, charsets_);
    for (definition_change& change : list_definition_changes(text, classify_statement(text.logged, text.sql_dialect)))
      later_changes_.emplace(scanner_->get_coordinate(), std::move(change));
    return true;
  };
  const auto throw_unreadable = [&] {
    scanner_.reset();
    throw unknown_reach_error("the binlog after it cannot be read");
  };
  try {
    mysql::scan_binlog(server_, *scanner_, end, stop_, add_changes);
  } catch (const mysql::binlog_unavailable_error&) {
    throw_unreadable();
  } catch (const malformed_data_error&) {
    throw_unreadable();
  }
}

std::map<object_id, write_kinds> find_reached_objects(const statement_reach& reach, const routing_table& routes) {
  std::map<object_id, write_kinds> objects;
  if (reach.unknown_cause || reach.may_write_myisam_tables) {
    for (const auto& [id, table] : routes.get_routes()) {
      if (reach.unknown_cause || table.plan == nullptr || table.plan->source.engine == "myisam")
        objects[id] = all_write_kinds;
    }
  }
  for (const auto& [name, kinds] : reach.tables) {
    const route* table = routes.find(name);
    if (table == nullptr) continue;
    objects[table->id].add(kinds);
    for (const cascade_link& link : table->children) {
      if (!kinds.intersects({.updates = link.on_update.has_value(), .deletes = link.on_delete.has_value()})) continue;
      std::set<object_id> descendants = routes.get_descendants(link.child);
      descendants.insert(link.child);
      for (const object_id id : descendants) objects[id].add({.updates = true, .deletes = kinds.deletes});
    }
  }
  return objects;
}

}  // namespace penstock
