#include "schema/ddl/table_parser.hpp"

#include <algorithm>

#include "schema/ddl/partition_parser.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

key_part parse_key_part(token_stream& tokens) {
  key_part part;
  if (tokens.peek_sequence("(")) {
    part.expression = tokens.read_group();
  } else {
    part.column = tokens.read_name();
    if (tokens.accept("(")) {
      part.prefix = tokens.read_uint32();
      tokens.expect(")");
    }
  }
  tokens.accept("without overlaps");  // then `column` names a period: see expand_period
  part.descending = tokens.accept("desc");
  tokens.accept("asc");
  return part;
}

void skip_index_options(token_stream& tokens) {
  while (true) {
    if (tokens.accept_any("using type comment key_block_size engine_attribute secondary_engine_attribute") ||
        tokens.accept("with parser")) {
      tokens.accept("=");
      tokens.next();
    } else if (tokens.peek().is_name() && tokens.peek(1).is("=")) {  // an option of the engine or of a vector index
      for (int i = 0; i < 3; ++i) tokens.next();
    } else if (!tokens.accept_any("visible invisible ignored") && !tokens.accept("not ignored")) {
      return;
    }
  }
}

source_index parse_index(token_stream& tokens, std::string constraint_name) {
  source_index index{.name = std::move(constraint_name)};
  index.kind = parse_index_kind(tokens);
  tokens.accept_any("key index");
  tokens.accept("if not exists");
  if (!tokens.peek().is_any("( using")) index.name = tokens.read_name();
  if (index.kind == index_kind::primary) index.name = "PRIMARY";
  parse_key_parts(tokens, index);
  return index;
}

foreign_key_definition parse_foreign_key(token_stream& tokens, std::string name, const std::string& database) {
  foreign_key key{.name = std::move(name)};
  tokens.accept("if not exists");
  std::string index_name = tokens.peek_sequence("(") ? "" : tokens.read_name();
  if (!key.name.empty()) index_name = key.name;
  if (tokens.get_server().is_mariadb) key.name = index_name;
  tokens.expect("(");
  do {
    key.columns.push_back(tokens.read_name());
  } while (tokens.accept(","));
  tokens.expect(") references");
  parse_references(tokens, database, key);
  return {.key = std::move(key), .index_name = std::move(index_name)};
}

period_definition parse_period(token_stream& tokens) {
  period_definition period{.name = tokens.read_name()};
  tokens.expect("(");
  period.start_column = tokens.read_name();
  tokens.expect(",");
  period.end_column = tokens.read_name();
  tokens.expect(")");
  return period;
}

// A unique key that ends in a period WITHOUT OVERLAPS is stored as an index on the period's end and start.
void expand_period(source_table& table, const period_definition& period) {
  if (table.find_column(period.name)) return;
  for (source_index& index : table.indexes) {
    if (!equal_ignoring_case(index.parts.back().column, period.name)) continue;
    index.parts.back().column = period.end_column;
    index.parts.push_back({.column = period.start_column});
  }
}

// VECTOR can also be the name of a column, which a type follows: `vector VECTOR(3)`, `vector INT`.
bool starts_vector_index(token_stream& tokens) {
  return tokens.get_server().is_mariadb && tokens.peek_sequence("vector") &&
         (tokens.peek(1).is_any("key index (") || (tokens.peek(2).is("(") && tokens.peek(3).is_name()));
}

std::string canonicalize_engine_name(const std::string& name) {
  if (name == "innobase") return "innodb";
  if (name == "heap") return "memory";
  if (name == "maria") return "aria";
  return name == "merge" ? "mrg_myisam" : name;
}

}  // namespace

index_kind parse_index_kind(token_stream& tokens) {
  if (tokens.accept("primary")) return index_kind::primary;
  if (tokens.accept("unique")) return index_kind::unique;
  if (tokens.accept("fulltext")) return index_kind::fulltext;
  if (tokens.accept("spatial")) return index_kind::spatial;
  return tokens.accept("vector") ? index_kind::vector : index_kind::plain;
}

std::string table_options::get_collation(const std::string& current, const dialect& server) const {
  if (!has_collation()) return current;
  // Otherwise DEFAULT refers to the database, whose collation at this binlog position may be unknown.
  const bool is_default_of_charset = server.is_mariadb && server.version >= 100900;
  if (charset == "default" || (collation == "default" && !is_default_of_charset)) return "";
  return qualify_collation(collation, charset.empty() ? get_collation_charset(current) : charset, server);
}

void parse_key_parts(token_stream& tokens, source_index& index) {
  skip_index_options(tokens);
  tokens.expect("(");
  do {
    index.parts.push_back(parse_key_part(tokens));
  } while (tokens.accept(","));
  tokens.expect(")");
  skip_index_options(tokens);
}

table_element parse_table_element(token_stream& tokens, const std::string& database) {
  std::string name;
  const bool is_constraint = tokens.accept("constraint if not exists") || tokens.accept("constraint");
  if (is_constraint && !tokens.peek().is_any("primary unique foreign check")) name = tokens.read_name();
  if (tokens.accept("foreign key")) return parse_foreign_key(tokens, name, database);
  if (tokens.accept("check")) return parse_check(tokens, name);
  if (tokens.peek().is_any("primary unique fulltext spatial key index") || starts_vector_index(tokens))
    return parse_index(tokens, name);
  if (tokens.accept("period for")) return parse_period(tokens);
  return parse_column(tokens);
}

bool parse_table_option(token_stream& tokens, table_options& options) {
  constexpr std::string_view ignored_options =
      "auto_increment autoextend_size avg_row_length checksum table_checksum compression connection delay_key_write "
      "encryption engine_attribute insert_method key_block_size max_rows min_rows pack_keys password row_format "
      "secondary_engine secondary_engine_attribute stats_auto_recalc stats_persistent stats_sample_pages tablespace "
      "storage union page_checksum page_compressed page_compression_level encrypted encryption_key_id transactional";
  const auto read_value = [&] {
    tokens.accept("=");
    return tokens.next().text;
  };
  if (tokens.peek(1).is_any("character char charset collate")) tokens.accept("default");
  if (tokens.accept("character set") || tokens.accept("char set") || tokens.accept("charset")) {
    tokens.accept("=");
    options.charset = parse_charset_name(tokens);
    // In older servers, it overrides a COLLATE that precedes it.
    const dialect& server = tokens.get_server();
    if (server.version < (server.is_mariadb ? 100900 : 80000)) options.collation.clear();
  } else if (tokens.accept("collate")) {
    tokens.accept("=");
    options.collation = parse_charset_name(tokens);
  } else if (tokens.accept("engine")) {
    options.engine = canonicalize_engine_name(to_lower(read_value()));
  } else if (tokens.accept("comment")) {
    options.comment = read_value();
  } else if (tokens.accept("with system versioning")) {
    options.system_versioned = true;
  } else if (tokens.accept_any(ignored_options) || tokens.accept("data directory") ||
             tokens.accept("index directory")) {
    tokens.accept("=");
    tokens.skip();
  } else {
    return false;
  }
  return true;
}

bool is_show_create_output(std::string_view sql) {
  const std::string_view first_line = sql.substr(0, sql.find('\n'));
  return first_line.starts_with("CREATE ") && first_line.contains(" TABLE ") && first_line.ends_with(" (") &&
         sql.substr(first_line.size()).starts_with("\n  ");
}

bool may_hide_supplementary_characters(const source_column& column) {
  const auto has_question_mark = [](const std::string& text) { return text.contains('?'); };
  return is_one_of(column.type.charset, "utf8mb4 utf16 utf16le utf32 gb18030") &&
         (std::ranges::any_of(column.type.enum_values, has_question_mark) ||
          (column.default_value.kind == default_kind::text && has_question_mark(column.default_value.text)));
}

source_table parse_table_definition(const source_name& name, std::string_view definition, const dialect& server) {
  token_stream tokens(definition, server);
  source_table table{.name = name};
  std::vector<period_definition> periods;
  tokens.expect("create table");
  tokens.read_table_name("");
  tokens.expect("(");
  do {
    std::visit(overloaded{
                   [&](period_definition period) { periods.push_back(std::move(period)); },
                   [&](column_definition column) {
                     table.columns.push_back(std::move(column.column));
                     table.checks.insert(table.checks.end(), column.checks.begin(), column.checks.end());
                   },
                   [&](source_index index) { table.indexes.push_back(std::move(index)); },
                   [&](foreign_key_definition parsed) { table.foreign_keys.push_back(std::move(parsed.key)); },
                   [&](check_constraint check) { table.checks.push_back(std::move(check)); },
               },
               parse_table_element(tokens, name.database));
    // Skip the extra attributes of MySQL-compatible servers, which do not affect what a SELECT returns.
    while (!tokens.peek().is_any(", )")) tokens.skip();
  } while (tokens.accept(","));
  tokens.expect(")");

  table_options options;
  while (!tokens.at_end() && !tokens.peek_sequence("partition by")) {
    if (!parse_table_option(tokens, options)) tokens.skip();
  }
  const std::size_t partitioning_start = tokens.get_cursor();
  while (!tokens.at_end()) tokens.next();
  table.partitioning = parse_partitioning(tokens.get_sql_since(partitioning_start), {.server = server});
  table.engine = options.engine.value_or("");
  table.collation = options.get_collation("utf8mb4_bin", server);
  if (table.collation.empty()) tokens.throw_expected("a character set that the source supports");
  table.comment = options.comment.value_or("");
  table.system_versioned = options.system_versioned;
  for (const period_definition& period : periods) expand_period(table, period);
  for (source_column& column : table.columns) resolve_collation(column.type, table.collation, server);
  return table;
}

}  // namespace penstock
