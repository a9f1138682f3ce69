#include "runner/config/task_text.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "connectors/url_secrets.hpp"
#include "runner/config/task_file.hpp"
#include "schema/rules/pattern.hpp"

namespace penstock {
namespace {

// Writes ${NAME} as $${NAME}, so that parsing does not expand it.
std::string escape_variables(std::string text) {
  RE2::GlobalReplace(&text, R"(\$\{\w+\})", R"($\0)");
  return text;
}

std::string format_scalar(const std::string& text) { return YAML::Dump(YAML::Node(escape_variables(text))); }

template <class kind>
YAML::Node to_enum_list(const std::set<kind>& values, std::string_view names) {
  YAML::Node list(YAML::NodeType::Sequence);
  list.SetStyle(YAML::EmitterStyle::Flow);
  for (const kind value : values) list.push_back(split(names, ' ').at(std::to_underlying(value)));
  return list;
}

std::string format_collation(collation_policy policy) {
  return split(collation_names, ' ').at(std::to_underlying(policy));
}

void add_inherited(const inherited_settings& level, YAML::Node& node) {
  if (level.mapping) node["mapping"] = escape_variables(*level.mapping);
  if (level.dml) node["dml"] = to_enum_list(*level.dml, dml_names);
  if (level.ddl) node["ddl"] = to_enum_list(*level.ddl, ddl_names);
  if (!level.types.empty()) node["types"] = level.types;
  if (level.collation) node["collation"] = format_collation(*level.collation);
}

YAML::Node to_object_node(const object_entry& entry) {
  YAML::Node node(YAML::NodeType::Map);
  add_inherited(entry.inherited, node);
  if (entry.where) node["where"] = escape_variables(*entry.where);
  if (!entry.columns.empty()) node["columns"] = YAML::Node(YAML::NodeType::Map);
  for (const auto& [column, rule] : entry.columns) {
    YAML::Node column_node(YAML::NodeType::Map);
    column_node.SetStyle(YAML::EmitterStyle::Flow);
    if (!rule.name.empty()) column_node["name"] = escape_variables(rule.name);
    if (!rule.type.empty()) column_node["type"] = rule.type;
    if (rule.collation) column_node["collation"] = format_collation(*rule.collation);
    if (rule.drop || column_node.size() == 0) column_node["drop"] = rule.drop;
    node["columns"].force_insert(escape_variables(column), column_node);
  }
  return node;
}

// Each secret becomes a reference to an environment variable: sslpassword, for example, becomes ${PGSSLPASSWORD}.
std::string format_url(const std::string& url, const std::string& password_variable) {
  return YAML::Dump(YAML::Node(replace_url_secrets(url, [&](const std::string& key) {
    return fmt::format("${{{}}}", key == "password" ? password_variable : "PG" + boost::to_upper_copy(key));
  })));
}

}  // namespace

std::string format_settings(const task_definition& task, const task_tuning& tuning) {
  const task_definition defaults;
  YAML::Node root(YAML::NodeType::Map);
  for (const std::string& rule_text : task.include) root["include"].push_back(escape_variables(rule_text));
  for (const std::string& rule_text : task.exclude) root["exclude"].push_back(escape_variables(rule_text));
  add_inherited(task.inherited, root);
  if (!task.objects.empty()) root["objects"] = YAML::Node(YAML::NodeType::Map);
  for (const object_entry& entry : task.objects)
    root["objects"].force_insert(escape_variables(entry.pattern), to_object_node(entry));
  if (task.phases != defaults.phases) root["phases"] = to_enum_list(task.phases, phase_names);
  if (!task.start.empty()) root["start"] = task.start;
  if (task.lower_names) root["names"] = "lower";
  if (task.shard_column != defaults.shard_column)
    root["shard_column"] = task.shard_column.empty() ? "none" : task.shard_column;
  if (!task.shard_prefix.empty()) root["shard_prefix"] = task.shard_prefix;
  if (task.existing_rows != defaults.existing_rows)
    root["existing_rows"] = split(existing_rows_names, ' ').at(std::to_underlying(task.existing_rows));
  if (task.zero_dates_as_null) root["zero_dates"] = "set_null";
  if (tuning.stop_at_unfit_values) root["unfit_values"] = "stop";
  if (tuning.workers != 0) root["workers"] = tuning.workers;
  if (tuning.rows_per_second != 0) root["limits"]["rows_per_second"] = tuning.rows_per_second;
  if (tuning.bytes_per_second != 0) root["limits"]["bytes_per_second"] = tuning.bytes_per_second;
  return root.size() == 0 ? "# the defaults\n" : YAML::Dump(root) + '\n';
}

std::string format_task_template(const std::string& source, const std::string& target) {
  constexpr std::string_view pattern =
#include "assets/config/template.yaml.inc"
      ;
  const task_spec spec = create_task_from_urls(source, target).spec;
  return fmt::format(fmt::runtime(pattern), fmt::arg("name", format_scalar(spec.name)),
                     fmt::arg("source", format_url(source, "MYSQL_PWD")),
                     fmt::arg("target", format_url(target, "PGPASSWORD")),
                     fmt::arg("db", RE2::FullMatch(spec.source.database, R"([\w-]+)") ? spec.source.database : "shop"));
}

std::string_view get_task_json_schema() {
  return
#include "assets/config/task.schema.json.inc"
      ;
}

}  // namespace penstock
