#include "runner/config/object_list.hpp"

#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include "runner/config/nearest_word.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/rules/pattern.hpp"
#include "schema/text.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

constexpr std::string_view headings = "source_database source_table target_schema target_table columns where";
constexpr std::size_t max_errors = 50;

struct record {
  int line = 0;
  std::vector<std::string> cells;
};

std::string trim_cell(std::string cell) {
  static const RE2 padding(R"(^[\s\x{A0}\x{FEFF}\x{200B}]+|[\s\x{A0}\x{FEFF}\x{200B}]+$)");
  RE2::GlobalReplace(&cell, padding, "");
  return cell;
}

// Parses RFC 4180 records with the given `separator`. `line` is the line number at which `remaining` starts.
std::vector<record> read_records(absl::string_view remaining, const std::string& separator, int line,
                                 const std::string& path) {
  const RE2 field(
      fmt::format(R"re((?: *"((?:[^"]|"")*)" *|([^"{0}\n][^{0}\n]*|))({0}|\n|$))re", RE2::QuoteMeta(separator)));
  std::vector<record> records;
  for (std::string terminator = "\n"; !remaining.empty();) {
    if (terminator == "\n") records.push_back({.line = line});
    std::string quoted;
    std::string unquoted;
    if (!RE2::Consume(&remaining, field, &quoted, &unquoted, &terminator))
      throw usage_error(
          fmt::format("{}, line {}: unterminated quoted field, or text after its closing quote", path, line));
    line += static_cast<int>(std::ranges::count(quoted + terminator, '\n'));
    RE2::GlobalReplace(&quoted, "\"\"", "\"");
    records.back().cells.push_back(trim_cell(quoted + unquoted));
  }
  return records;
}

// Ignoring a misspelled heading or a synonym would silently drop a row filter, a column list or a target name.
bool resembles_known_heading(std::string name) {
  RE2::GlobalReplace(&name, R"(\(.*\))", "");
  RE2::GlobalReplace(&name, "[^a-z0-9]+", " ");
  const std::vector<std::string> words = split(trim(name), ' ');
  const auto make_word_matcher = [](std::string_view list) {
    return [list](const std::string& word) { return is_one_of(word, list); };
  };
  const std::string subjects =
      "source src target tgt dest destination database db schema table column columns col cols field fields condition "
      "predicate include included exclude excluded rename mapping";
  const std::string qualifiers =
      subjects + " name names new list row rows to selected clause mysql postgres postgresql pg";
  const auto is_misspelling = [&](const std::string& heading) {
    return compute_edit_distance(join(words, "_"), heading) <= std::max<std::size_t>(2, heading.size() / 4);
  };
  return std::ranges::any_of(split(headings, ' '), is_misspelling) ||
         std::ranges::any_of(words, make_word_matcher("where filter filters")) ||
         (std::ranges::any_of(words, make_word_matcher(subjects)) &&
          std::ranges::all_of(words, make_word_matcher(qualifiers)));
}

// Returns the normalized heading of each column, including the columns that are ignored.
std::vector<std::string> read_header(const record& header, const std::string& path) {
  std::vector<std::string> names;
  for (const std::string& cell : header.cells) {
    std::string name = to_lower(cell);
    RE2::GlobalReplace(&name, R"([\s\x{A0}-]+)", "_");
    if (is_one_of(name, headings)) {
      if (std::ranges::contains(names, name)) throw usage_error(fmt::format("duplicate heading {}", name));
    } else if (resembles_known_heading(name)) {
      throw usage_error(fmt::format("unknown heading \"{}\"; rename it to one of {}, or delete the column", cell,
                                    join(split(headings, ' '), ", ")));
    } else if (!name.empty()) {
      spdlog::warn("{}, line {}: ignoring the column with the unknown heading \"{}\"", path, header.line, cell);
    }
    names.push_back(std::move(name));
  }
  if (!std::ranges::contains(names, "source_table")) throw usage_error("the heading source_table is missing");
  return names;
}

column_rules read_columns(const std::string& list) {
  static const RE2 item(R"( *(?:`([^`]+)`|([^=`,]*[^=`, ])) *(?:= *(?:`([^`]+)`|([^=`,]*[^=`, ])) *)?)");
  column_rules rules{{"*", {.drop = true}}};
  std::set<std::string> names;
  for (const std::string& text : split(list, ';')) {
    std::array<std::string, 4> parts;
    auto& [quoted, unquoted, new_quoted, new_unquoted] = parts;
    if (trim(text).empty()) continue;
    if (!RE2::FullMatch(trim(text), item, &quoted, &unquoted, &new_quoted, &new_unquoted) || unquoted == "*")
      throw usage_error(fmt::format("invalid entry \"{}\" in columns; the format is id;amt=amount", text));
    const std::string name = new_quoted + new_unquoted;
    if (!rules.try_emplace(to_lower(quoted + unquoted), column_rule{.name = name}).second ||
        !names.insert(name.empty() ? quoted + unquoted : name).second) {
      throw usage_error(fmt::format("\"{}\" duplicates a name in columns", text));
    }
  }
  return rules;
}

// A cell may contain wildcards, but a dot or an equals sign in it is literal.
std::string to_rule_part(const std::string& cell) {
  return cell.starts_with('`') || cell.find_first_of(".=") == std::string::npos ? cell : escape_pattern(cell);
}

void add_object(std::map<std::string, std::string> cells, task_definition& task, std::set<std::string>& seen_patterns) {
  if (cells["source_database"].empty() || cells["source_table"].empty())
    throw usage_error("source_database and source_table are required");
  object_entry entry{.pattern = to_rule_part(cells["source_database"]) + '.' + to_rule_part(cells["source_table"])};
  if (!seen_patterns.insert(entry.pattern).second) throw usage_error(entry.pattern + " is listed twice; keep one row");
  std::string text = entry.pattern;
  const std::string& schema = cells["target_schema"];
  const std::string& table = cells["target_table"];
  if (!schema.empty() || !table.empty())
    text += fmt::format("={}.{}", schema.empty() ? "public" : to_rule_part(schema),
                        table.empty() ? "*" : to_rule_part(table));
  task.include.push_back(rule::parse(text, false).text);
  if (!cells["columns"].empty() && cells["columns"] != "*") entry.columns = read_columns(cells["columns"]);
  if (!cells["where"].empty()) check_filter(entry.where.emplace(cells["where"]));
  if (entry.where || !entry.columns.empty()) task.objects.push_back(std::move(entry));
}

std::map<std::string, std::string> index_cells_by_heading(const record& row, const std::vector<std::string>& header) {
  std::map<std::string, std::string> cells;
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (row.cells[i].empty()) continue;
    if (i >= header.size() || header[i].empty())
      throw usage_error(fmt::format(
          "\"{:.40}\" is in a column without a heading; quote cells that contain the separator", row.cells[i]));
    if (is_one_of(header[i], headings)) cells[header[i]] = row.cells[i];
  }
  return cells;
}

}  // namespace

task_definition read_object_list(std::string_view csv, const std::string& path) {
  if (!is_clean_utf8(csv)) throw usage_error(path + " is not UTF-8 text; save it as CSV UTF-8");
  std::string text(csv.substr(csv.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  RE2::GlobalReplace(&text, "\r\n?", "\n");
  // Skips title rows above the header.
  absl::string_view header_line;
  std::string separator;
  if (!RE2::PartialMatch(text, R"((?im)^((?:.*[,;\t|])?[^\w\n]*source[_ -]database[^\w\n]*(?:[,;\t|].*)?)$)",
                         &header_line) ||
      !RE2::PartialMatch(header_line, R"(([,;\t|]))", &separator)) {
    throw usage_error(
        fmt::format("{} has no header; its first row should be {}", path, join(split(headings, ' '), ",")));
  }
  const auto start = static_cast<std::size_t>(header_line.data() - text.data());
  const auto records = read_records(std::string_view(text).substr(start), separator,
                                    1 + static_cast<int>(std::ranges::count(text.substr(0, start), '\n')), path);
  task_definition task;
  std::vector<std::string> header;
  std::set<std::string> seen_patterns;
  std::vector<std::string> errors;
  for (const record& row : records) {
    try {
      if (&row == records.data()) {
        header = read_header(row, path);
      } else if (auto cells = index_cells_by_heading(row, header); !cells.empty()) {
        add_object(std::move(cells), task, seen_patterns);
      }
    } catch (const usage_error& error) {
      errors.push_back(fmt::format("{}, line {}: {}", path, row.line, error.what()));
    }
    if (header.empty() || errors.size() == max_errors) break;
  }
  if (!errors.empty()) throw usage_error(join(errors, "\n"));
  if (task.include.empty()) throw usage_error(path + " has no rows after its header");
  return task;
}

}  // namespace penstock
