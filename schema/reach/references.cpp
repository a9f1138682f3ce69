#include "schema/reach/references.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "schema/text.hpp"

namespace penstock {
namespace {

// Keywords that can precede a parenthesis, and functions that are built into every supported server. An unqualified
// call of such a name never reaches a stored function. The list need not be complete.
constexpr std::string_view builtin_names =
    "abs adddate against all and any as ascii avg between bigint bin binary bit bit_and bit_or bit_xor by case cast "
    "ceil "
    "ceiling char char_length coalesce concat concat_ws connection_id conv convert convert_tz count crc32 curdate "
    "current_date current_time current_timestamp current_user curtime database date date_add date_format date_sub "
    "datediff datetime day decimal distinct div double else elseif elt enum exists extract field find_in_set float "
    "floor "
    "format from_unixtime greatest group_concat having hex hour if ifnull in index insert instr int integer interval "
    "isnull json_array json_extract json_object json_set json_unquote key last_insert_id lcase least left length like "
    "limit locate lower lpad ltrim match max md5 min minute mod month name_const not now nullif numeric on or over "
    "partition pow power rand repeat replace return reverse right round row rpad rtrim second set sha1 sha2 sleep "
    "smallint some str_to_date subdate substr substring substring_index sum sysdate then time timestamp timestampadd "
    "timestampdiff tinyint trim truncate ucase unhex union unix_timestamp upper user using utc_timestamp uuid value "
    "values varbinary varchar when where while xor year";

class reference_scanner {
 public:
  reference_scanner(token_stream& tokens, const std::string& database) : tokens_(tokens), database_(database) {}

  sql_references scan() {
    while (!tokens_.at_end()) {
      if (follows("@")) {
        advance();  // the name of a variable
      } else if (!scan_punctuation() && !scan_write_keyword() && !scan_query_keyword()) {
        scan_name();
      }
    }
    end_write();
    return std::move(result_);
  }

 private:
  // The state of one level of parentheses.
  struct nesting_level {
    bool is_subquery = false;   // also inside one
    bool accepts_from = false;  // FROM is not part of a function's syntax, as in EXTRACT
    bool is_in_table_list = false;
  };
  struct table_reference {
    source_name name;
    std::string alias;
  };
  // The UPDATE or DELETE in progress. It writes the tables that `targets` name, or all of them if that is unclear.
  struct open_write {
    write_kinds kinds;
    std::vector<table_reference> tables;
    std::vector<std::string> targets;
    bool writes_all_tables = false;
    bool accepts_using = false;
    bool is_in_assignments = false;
  };

  [[nodiscard]] bool follows(std::string_view keywords) const {
    return previous_ != nullptr && previous_->is_any(keywords);
  }

  void advance() { previous_ = &tokens_.next(); }

  // Reads a.b.c, and omits a final ".*".
  std::vector<std::string> read_name_parts() {
    std::vector<std::string> parts;
    tokens_.accept(".");
    do {
      if (!tokens_.accept("*")) parts.push_back(tokens_.read_name());
    } while (tokens_.accept("."));
    if (parts.empty()) tokens_.throw_expected("a name");
    previous_ = nullptr;
    return parts;
  }

  [[nodiscard]] source_name qualify_name(const std::vector<std::string>& parts) const {
    return {parts.size() > 1 ? parts[0] : database_, parts.back()};
  }

  void begin_table_list() { expects_table_ = levels_.back().is_in_table_list = true; }

  bool scan_punctuation() {
    const token& current = tokens_.peek();
    if (current.is_name() || (expects_table_ && current.is("."))) return false;
    if (current.is("(")) {
      levels_.push_back({.is_subquery = levels_.back().is_subquery, .is_in_table_list = expects_table_});
    } else if (current.is(";")) {
      end_write();
      levels_.assign(1, {});
      expects_table_ = is_in_set_statement_ = false;
    } else if (!current.is("{")) {
      if (current.is(")") && levels_.size() > 1) levels_.pop_back();
      expects_table_ = current.is(",") && levels_.back().is_in_table_list;
    }
    advance();
    return true;
  }

  bool scan_write_keyword() {
    const token& keyword = tokens_.peek();
    if (!keyword.is_any("insert replace update delete load")) return false;
    if (keyword.is("update") && follows("key")) {
      levels_.back().is_in_table_list = false;
      if (inserted_table_) result_.written_tables[*inserted_table_].updates = true;
      advance();
      return true;
    }
    // A string function, a trigger's event, a referential action, or a locking read.
    const bool is_other_use = (keyword.is_any("insert replace") && tokens_.peek(1).is("(")) || follows("on or") ||
                              tokens_.peek(1).is_any("on or of") || (follows("for") && !is_in_set_statement_);
    advance();
    if (is_other_use) return true;
    end_write();
    while (tokens_.accept_any("low_priority high_priority delayed ignore")) {
    }
    if (keyword.is("update")) {
      write_ = open_write{.kinds = {.updates = true}};
      begin_table_list();
    } else if (keyword.is("delete")) {
      scan_delete();
    } else {
      scan_insert(keyword);
    }
    return true;
  }

  void scan_insert(const token& keyword) {
    bool replaces = keyword.is("replace");
    while (keyword.is("load") && !tokens_.accept("into table")) replaces = tokens_.next().is("replace") || replaces;
    tokens_.accept("into");
    inserted_table_ = qualify_name(read_name_parts());
    result_.written_tables[*inserted_table_].add({.inserts = true, .deletes = replaces});
  }

  void scan_delete() {
    while (tokens_.accept_any("quick low_priority ignore")) {
    }
    write_ = open_write{.kinds = {.deletes = true}, .accepts_using = tokens_.peek().is("from")};
    while (!tokens_.accept("from")) {
      write_->targets.push_back(read_name_parts().back());
      tokens_.accept(",");
    }
    begin_table_list();
  }

  void end_write() {
    if (!write_) return;
    const open_write write = *std::exchange(write_, std::nullopt);
    const auto has_target_name = [](const table_reference& table, const std::string& target) {
      return equal_ignoring_case(table.alias, target) || equal_ignoring_case(table.name.table, target);
    };
    const auto is_resolved = [&](const std::string& target) {
      return std::ranges::any_of(write.tables, [&](const auto& table) { return has_target_name(table, target); });
    };
    const bool are_targets_known =
        !write.writes_all_tables && !write.targets.empty() && std::ranges::all_of(write.targets, is_resolved);
    for (const table_reference& table : write.tables) {
      const auto is_target = [&](const std::string& target) { return has_target_name(table, target); };
      if (!are_targets_known || std::ranges::any_of(write.targets, is_target))
        result_.written_tables[table.name].add(write.kinds);
    }
  }

  void scan_write_clause(const token& keyword) {
    if (keyword.is("using") && write_->accepts_using) {
      // In DELETE FROM a USING b, the first list holds the targets, which may be aliases.
      for (const table_reference& table : std::exchange(write_->tables, {}))
        write_->targets.push_back(table.name.table);
      begin_table_list();
    }
    write_->accepts_using = false;
    write_->is_in_assignments = keyword.is("set");
  }

  bool scan_query_keyword() {
    const token& keyword = tokens_.peek();
    nesting_level& level = levels_.back();
    if (keyword.is("statement") && follows("set")) is_in_set_statement_ = true;
    if (keyword.is("portion") && follows("for") && write_) write_->kinds = all_write_kinds;
    if (!keyword.is_any("select with values table from join straight_join using where group having order limit union "
                        "set into call"))
      return false;
    // An index hint: USE INDEX FOR JOIN, FOR ORDER BY. A cursor's FOR SELECT is a query.
    const bool is_hint = follows("for") && keyword.is_any("join order group");
    // VALUES(column) is a function, unless it starts a derived table.
    const bool is_function = keyword.is("values") && !expects_table_;
    advance();
    if (is_hint || is_function) return true;
    if (write_ && levels_.size() == 1 && keyword.is_any("using join straight_join set where order limit"))
      scan_write_clause(keyword);
    if (keyword.is("call")) {
      result_.called_routines.insert(qualify_name(read_name_parts()));
    } else if (keyword.is("from")) {
      if (level.accepts_from) begin_table_list();
    } else if (keyword.is_any("join straight_join")) {
      expects_table_ = level.is_in_table_list;
    } else if (!keyword.is("using")) {
      level.is_in_table_list = false;
      level.is_subquery = level.is_subquery || keyword.is_any("select table");
      level.accepts_from = level.accepts_from || keyword.is("select");
      expects_table_ = keyword.is("table");
    }
    // A common table expression may precede the write.
    if (levels_.size() == 1) level.is_subquery = false;
    return true;
  }

  void scan_table_reference() {
    if (tokens_.accept("lateral") || (follows("{") && tokens_.accept("oj"))) return;
    expects_table_ = false;
    if (tokens_.accept("dual") || tokens_.accept("json_table")) return;
    const source_name name = qualify_name(read_name_parts());
    if (!write_ || !write_->accepts_using) result_.read_tables.insert(name);
    if (!write_ || levels_.back().is_subquery) return;
    if (tokens_.peek().is_any("partition for")) write_->writes_all_tables = true;
    tokens_.accept("as");
    write_->tables.push_back({name, tokens_.peek().text});
  }

  void scan_name() {
    if (expects_table_) return scan_table_reference();
    const bool may_be_assigned = follows("set , update");
    const bool is_builtin = tokens_.peek().is_any(builtin_names);
    const bool is_view_name = follows("view");  // a column list may follow
    const token& first = tokens_.peek();
    const std::vector<std::string> parts = read_name_parts();
    if (parts.size() == 1) previous_ = &first;
    if (is_view_name) return;
    if (tokens_.peek().is("(") && parts.size() > 1) {
      result_.called_routines.insert(qualify_name(parts));
    } else if (tokens_.peek().is("(") && !is_builtin && !database_.empty()) {
      result_.possible_functions.insert(qualify_name(parts));
    }
    if (!may_be_assigned || !tokens_.peek().is_any("= :=")) return;
    result_.assigned_columns.insert(to_lower(parts.back()));
    if (!write_ || !write_->is_in_assignments || levels_.size() > 1) return;
    if (parts.size() == 1) {
      write_->writes_all_tables = true;
    } else {
      write_->targets.push_back(parts[parts.size() - 2]);
    }
  }

  token_stream& tokens_;
  const std::string& database_;
  const token* previous_ = nullptr;  // null after a qualified name
  std::vector<nesting_level> levels_{1};
  bool expects_table_ = false;
  bool is_in_set_statement_ = false;  // MariaDB's SET STATEMENT ... FOR
  std::optional<open_write> write_;
  std::optional<source_name> inserted_table_;
  sql_references result_;
};

}  // namespace

sql_references find_references(token_stream& tokens, const std::string& default_database) {
  return reference_scanner(tokens, default_database).scan();
}

sql_references find_merge_references(token_stream& tokens, const std::string& default_database) {
  sql_references result;
  while (!tokens.at_end() && !tokens.peek().is("union")) tokens.skip();
  if (!tokens.accept("union = (")) return result;
  while (!tokens.accept(")")) {
    result.read_tables.insert(tokens.read_table_name(default_database));
    tokens.accept(",");
  }
  return result;
}

}  // namespace penstock
