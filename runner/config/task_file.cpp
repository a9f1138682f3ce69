#include "runner/config/task_file.hpp"

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "runner/config/setting.hpp"
#include "runner/config/task_text.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/rules/selection.hpp"
#include "sync/capture/start_position.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t max_workers = 64;
constexpr std::uint64_t max_rate = 1'000'000'000'000;
constexpr std::size_t max_name_bytes = 63;

template <class kind>
std::set<kind> read_enum_set(const setting& list, std::string_view choices) {
  std::set<kind> values;
  for (const setting& item : list.get_items(',')) values.insert(static_cast<kind>(item.to_choice_index(choices)));
  return values;
}

std::string read_target_type(const setting& node) {
  parse_target_type(node.to_text());
  return node.to_text();
}

std::string read_identifier(const setting& node) {
  if (node.to_text().empty() || node.to_text().size() > max_name_bytes)
    node.fail(fmt::format("{} must be 1 to {} bytes long", node.get_key(), max_name_bytes));
  return node.to_text();
}

std::vector<std::string> read_rules(const setting& list, bool may_rename) {
  std::vector<std::string> rules;
  for (const setting& item : list.get_items('\n')) {
    item.run_with_location([&] {
      const rule parsed = rule::parse(item.to_text(), false);
      if (!parsed.table)
        item.fail(fmt::format("a rule must be database.table; write {0}.* for a database, or DATABASE.{0} for a table",
                              parsed.text));
      if (!may_rename && !parsed.target.empty()) item.fail("an exclude rule cannot have a target (=)");
      rules.push_back(parsed.text);
    });
  }
  return rules;
}

collation_policy read_collation(const setting& collation) {
  if (is_one_of(collation.to_text(), "icu citext")) {
    collation.fail(
        fmt::format("collation: {} is not supported by this version; use unique or binary", collation.to_text()));
  }
  return static_cast<collation_policy>(collation.to_choice_index(collation_names));
}

setting::readers make_inherited_readers(inherited_settings& level) {
  return {
      {"collation", [&](const setting& collation) { level.collation = read_collation(collation); }},
      {"mapping", [&](const setting& node) { const mapping validated(level.mapping.emplace(node.to_text())); }},
      {"dml", [&](const setting& node) { level.dml = read_enum_set<dml_kind>(node, dml_names); }},
      {"ddl", [&](const setting& node) { level.ddl = read_enum_set<ddl_kind>(node, ddl_names); }},
      {"types",
       [&](const setting& node) {
         node.for_each_entry([&](const setting& type) {
           level.types[canonicalize_source_type(type.get_key())] = read_target_type(type);
         });
       }},
  };
}

void read_column(const setting& column, column_rules& rules) {
  if (rules.contains(to_lower(column.get_key()))) column.fail("duplicate key " + column.get_key());
  column_rule& configured = rules[to_lower(column.get_key())];
  column.read_map({{"drop", [&](const setting& node) { configured.drop = node.to_bool(); }},
                   {"name", [&](const setting& node) { configured.name = read_identifier(node); }},
                   {"type", [&](const setting& node) { configured.type = read_target_type(node); }},
                   {"collation", [&](const setting& node) { configured.collation = read_collation(node); }}});
  if (configured.drop && !(configured.name + configured.type).empty())
    column.fail("a dropped column cannot have a name or type");
}

object_entry read_object(const setting& object) {
  const rule pattern = rule::parse(object.get_key(), false);
  if (!pattern.target.empty())
    object.fail("a key of objects cannot have a target (=); use mapping, or an include rule");
  object_entry entry{.pattern = pattern.text};
  setting::readers readers = make_inherited_readers(entry.inherited);
  readers["where"] = [&](const setting& node) {
    if (!entry.where.emplace(node.to_text()).empty()) check_filter(*entry.where);
  };
  readers["columns"] = [&](const setting& node) {
    node.for_each_entry([&](const setting& column) { read_column(column, entry.columns); });
  };
  object.read_map(readers);
  return entry;
}

void read_listen(const setting& node, console_settings& console) {
  const std::string address = node.to_text();
  if (is_one_of(address, "off false none")) return;
  if (!RE2::FullMatch(address, R"((?:\[?([\w.:-]*?)\]?:)?(\d{1,5}))", &console.host, &console.port) ||
      console.port < 1 || console.port > UINT16_MAX) {
    node.fail("listen must be an address and a port, such as 127.0.0.1:9480");
  }
  if (console.host.empty()) console.host = "127.0.0.1";
}

setting::readers make_definition_readers(task_definition& task) {
  setting::readers readers = make_inherited_readers(task.inherited);
  readers.insert({
      {"include",
       [&](const setting& node) {
         task.include = read_rules(node, true);
         if (task.include.empty()) node.fail("include is empty; add rules, or omit it to select all tables");
       }},
      {"exclude", [&](const setting& node) { task.exclude = read_rules(node, false); }},
      {"objects",
       [&](const setting& node) {
         node.for_each_entry([&](const setting& object) { task.objects.push_back(read_object(object)); });
       }},
      {"phases",
       [&](const setting& node) {
         task.phases = read_enum_set<phase>(node, phase_names);
         if (task.phases.empty()) node.fail("phases is empty; omit it to run all phases");
       }},
      {"start",
       [&](const setting& node) {
         check_start_syntax(task.start = is_one_of(node.to_text(), "now") ? "" : node.to_text());
       }},
      {"names", [&](const setting& node) { task.lower_names = node.to_choice_index("preserve lower") == 1; }},
      {"shard_column",
       [&](const setting& node) {
         task.shard_column = is_one_of(node.to_text(), "none") ? "" : read_identifier(node);
       }},
      {"shard_prefix",
       [&](const setting& node) {
         task.shard_prefix = is_one_of(node.to_text(), "off") ? "" : node.to_text();
         if (task.shard_prefix.contains(':')) node.fail("shard_prefix cannot contain a colon");
       }},
      {"existing_rows",
       [&](const setting& node) {
         task.existing_rows = static_cast<existing_rows_policy>(node.to_choice_index(existing_rows_names));
       }},
      {"zero_dates",
       [&](const setting& node) { task.zero_dates_as_null = node.to_choice_index("minus_infinity set_null") == 1; }},
  });
  return readers;
}

task_file read_task(const setting& root) {
  task_file file;
  task_spec& spec = file.spec;
  std::map<std::string, setting> top_level_keys;
  setting::readers readers = make_definition_readers(spec.definition);
  readers.insert({
      {"name", [&](const setting& node) { spec.name = read_identifier(node); }},
      {"source", [&](const setting& node) { spec.source = mysql::endpoint::parse(node.to_secret_text()); }},
      {"target", [&](const setting& node) { spec.target = postgres::endpoint::parse(node.to_secret_text()); }},
      {"unfit_values",
       [&](const setting& node) { spec.tuning.stop_at_unfit_values = node.to_choice_index("substitute stop") == 1; }},
      {"workers",
       [&](const setting& node) { spec.tuning.workers = static_cast<std::uint32_t>(node.to_number(max_workers)); }},
      {"limits",
       [&](const setting& node) {
         node.read_map({{"rows_per_second",
                         [&](const setting& field) { spec.tuning.rows_per_second = field.to_number(max_rate); }},
                        {"bytes_per_second",
                         [&](const setting& field) { spec.tuning.bytes_per_second = field.to_number(max_rate); }}});
       }},
      {"listen", [&](const setting& node) { read_listen(node, file.console); }},
      {"listen_token", [&](const setting& node) { file.console.token = node.to_secret_text(); }},
  });
  root.read_map(readers);
  root.for_each_entry([&](const setting& node) { top_level_keys.emplace(to_lower(node.get_key()), node); });
  if (!top_level_keys.contains("source") || !top_level_keys.contains("target"))
    root.fail("source and target are required; penstock init prints a template");
  task_definition& task = spec.definition;
  if (!task.start.empty() && task.has(phase::copy))
    top_level_keys.at("start").fail(
        "start cannot be combined with the copy phase; omit it, or set phases: [incremental]");
  if (!task.shard_prefix.empty() && task.shard_column.empty())
    top_level_keys.at("shard_prefix").fail("shard_prefix requires a shard_column");
  if (file.console.port != 0 && !file.console.is_loopback() && file.console.token.empty()) {
    top_level_keys.at("listen").fail("a non-loopback listen address requires a token; add listen_token: ${A_VARIABLE}");
  }
  if (spec.name.empty()) spec.name = spec.source.database.empty() ? "default" : spec.source.database;
  task.source_database = spec.source.database;
  task.target_database = spec.target.get_database();
  return file;
}

}  // namespace

task_file parse_task_file(const std::string& text, const std::string& path) {
  try {
    // yaml-cpp does not recognize a single CR as a line break. It decodes UTF-16 itself, which must stay unchanged.
    std::string normalized_text = text;
    RE2::GlobalReplace(&normalized_text, RE2("\r\n?", RE2::Latin1), "\n");
    std::vector<YAML::Node> documents = YAML::LoadAll(text.contains('\0') ? text : normalized_text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1)
      throw YAML::Exception(documents[1].Mark(), "a task file must contain only one YAML document");
    return read_task({documents.empty() ? YAML::Node(YAML::NodeType::Map) : documents[0], "a task file", path, 1});
  } catch (const YAML::Exception& error) {
    throw usage_error(
        fmt::format("{}, line {}: {}; indent with spaces, and quote text that starts with * ` [ or {{, or "
                    "contains a colon and a space",
                    path, error.mark.line + 1,
                    error.msg + (text.contains("\u00A0") ? " (the file contains a no-break space)" : "")));
  }
}

}  // namespace penstock
