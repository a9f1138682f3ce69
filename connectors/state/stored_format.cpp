#include "connectors/state/stored_format.hpp"

#include <array>
#include <tuple>

#include <boost/json.hpp>
#include <boost/mp11/algorithm.hpp>
#include <boost/pfr/tuple_size.hpp>

#include "connectors/state/records.hpp"
#include "schema/catalog/catalog_edit.hpp"
#include "schema/errors.hpp"

// The JSON keys and enumeration values in `_penstock`. These strings are released: never change or reuse one. A key
// that is absent from a stored record leaves its member at the default value, so new members need no migration.
namespace penstock {
namespace {

using namespace state;
namespace json = boost::json;

template <class record, class member>
struct stored_key {
  std::string_view name;
  member record::* pointer;
};

template <class record>
constexpr auto stored_keys = nullptr;

template <class enumeration>
constexpr auto stored_values = nullptr;

#define STORED_RECORD(record, ...) \
  template <>                      \
  constexpr auto stored_keys<record> = []<class self = record> { return std::tuple{__VA_ARGS__}; }()
#define KEY(name, member) \
  stored_key { name, &self::member }
#define STORED_ENUM(enumeration, ...)                                              \
  template <>                                                                      \
  constexpr auto stored_values<enumeration> = [] {                                 \
    using enum enumeration;                                                        \
    return std::to_array<std::pair<std::string_view, enumeration>>({__VA_ARGS__}); \
  }()

STORED_ENUM(type_kind, {"integer", integer}, {"decimal", decimal}, {"float32", float32}, {"float64", float64},
            {"bit", bit}, {"year", year}, {"date", date}, {"datetime", datetime}, {"timestamp", timestamp},
            {"time", time}, {"fixed_text", fixed_text}, {"varchar", varchar}, {"text", text},
            {"fixed_binary", fixed_binary}, {"varbinary", varbinary}, {"blob", blob}, {"enumeration", enumeration},
            {"set", set}, {"json", json}, {"json_text", json_text}, {"geometry", geometry}, {"vector", vector},
            {"uuid", uuid}, {"inet4", inet4}, {"inet6", inet6});
STORED_ENUM(default_kind, {"none", none}, {"text", text}, {"number", number}, {"hex", hex}, {"now", now},
            {"expression", expression});
STORED_ENUM(index_kind, {"primary", primary}, {"unique", unique}, {"plain", plain}, {"fulltext", fulltext},
            {"spatial", spatial}, {"vector", vector});
STORED_ENUM(referential_action, {"none", none}, {"cascade", cascade}, {"set_null", set_null});
STORED_ENUM(partition_method, {"unknown", unknown}, {"none", none}, {"range", range}, {"list", list}, {"other", other});
STORED_ENUM(bound_kind, {"unknown", unknown}, {"null", null}, {"integer", integer}, {"text", text},
            {"max_value", max_value});
STORED_ENUM(wire_format, {"boolean", boolean}, {"int2", int2}, {"int4", int4}, {"int8", int8}, {"numeric", numeric},
            {"float4", float4}, {"float8", float8}, {"bit", bit}, {"text", text}, {"bytea", bytea}, {"date", date},
            {"timestamp", timestamp}, {"timestamptz", timestamptz}, {"time", time}, {"interval", interval},
            {"json", json}, {"jsonb", jsonb}, {"uuid", uuid}, {"inet", inet}, {"geometry", geometry},
            {"vector", vector}, {"cast", cast});
STORED_ENUM(dml_kind, {"insert", insert}, {"update", update}, {"remove", remove});
STORED_ENUM(ddl_kind, {"create_table", create_table}, {"alter_table", alter_table}, {"rename_table", rename_table},
            {"truncate_table", truncate_table}, {"drop_table", drop_table}, {"index", index}, {"view", view});
STORED_ENUM(phase, {"schema", schema}, {"copy", copy}, {"incremental", incremental});
STORED_ENUM(collation_policy, {"unique", unique}, {"binary", binary});
STORED_ENUM(existing_rows_policy, {"stop", stop}, {"replace", replace}, {"keep", keep});
STORED_ENUM(sql_class, {"null", null}, {"boolean", boolean}, {"integer", integer}, {"decimal", decimal}, {"real", real},
            {"text", text}, {"bytes", bytes}, {"date", date}, {"datetime", datetime}, {"instant", instant},
            {"time", time}, {"json", json}, {"other", other});
// Reading takes the first match. The key "streams_on" distinguishes reload_pending from pending.
STORED_ENUM(table_state, {"watched", unselected}, {"stale", pending}, {"stale", reload_pending}, {"loading", loading},
            {"loading", catching_up}, {"live", streaming}, {"deferred", deferred});
STORED_ENUM(task_outcome, {"open", open}, {"failed", failed}, {"finishing", finalizing}, {"completed", completed});
STORED_ENUM(modification_status, {"pending", pending}, {"modifying", modifying}, {"running", running},
            {"merging", merging}, {"successful", successful}, {"canceled", canceled}, {"terminated", terminated},
            {"failed", failed});

STORED_RECORD(source_name, KEY("database", database), KEY("table", table));
STORED_RECORD(target_name, KEY("schema", schema), KEY("table", table));
STORED_RECORD(binlog_coordinate, KEY("file_number", file_number), KEY("offset", offset));
STORED_RECORD(column_type, KEY("kind", kind), KEY("name", name), KEY("length", length), KEY("scale", scale),
              KEY("is_unsigned", is_unsigned), KEY("is_flag", is_tinyint1), KEY("charset", charset),
              KEY("collation", collation), KEY("labels", enum_values), KEY("zerofill_width", zerofill_width),
              KEY("is_zerofill_known", is_zerofill_known));
STORED_RECORD(column_default, KEY("kind", kind), KEY("text", text));
STORED_RECORD(source_column, KEY("name", name), KEY("type", type), KEY("nullable", nullable),
              KEY("initial", default_value), KEY("auto_increment", auto_increment), KEY("on_update_now", on_update_now),
              KEY("generated", generated), KEY("is_virtual", is_virtual), KEY("ends_period", is_period_end),
              KEY("comment", comment));
STORED_RECORD(key_part, KEY("column", column), KEY("expression", expression), KEY("prefix", prefix),
              KEY("descending", descending));
STORED_RECORD(source_index, KEY("name", name), KEY("kind", kind), KEY("parts", parts), KEY("is_implicit", is_implicit));
STORED_RECORD(foreign_key, KEY("name", name), KEY("columns", columns), KEY("parent", parent),
              KEY("parent_columns", parent_columns), KEY("on_delete", on_delete), KEY("on_update", on_update));
STORED_RECORD(check_constraint, KEY("name", name), KEY("expression", expression), KEY("enforced", enforced));
STORED_RECORD(partition_bound, KEY("kind", kind), KEY("text", text));
STORED_RECORD(table_partition, KEY("name", name), KEY("bounds", bounds));
STORED_RECORD(table_partitioning, KEY("method", method), KEY("expressions", expressions),
              KEY("partitions", partitions));
STORED_RECORD(source_table, KEY("name", name), KEY("columns", columns), KEY("indexes", indexes),
              KEY("foreign_keys", foreign_keys), KEY("checks", checks), KEY("engine", engine),
              KEY("collation", collation), KEY("comment", comment), KEY("system_versioned", system_versioned),
              KEY("partitioning", partitioning));
STORED_RECORD(target_type, KEY("form", format), KEY("sql", sql), KEY("length", length), KEY("scale", scale));
STORED_RECORD(target_column, KEY("name", name), KEY("type", type), KEY("nullable", nullable),
              KEY("initial", default_value), KEY("sequence", sequence), KEY("comment", comment),
              KEY("computed", computed));
STORED_RECORD(index_part, KEY("column", column), KEY("sql", sql), KEY("descending", descending));
STORED_RECORD(target_index, KEY("name", name), KEY("primary", primary), KEY("unique", unique), KEY("method", method),
              KEY("parts", parts), KEY("columns", columns));
STORED_RECORD(target_table, KEY("name", name), KEY("columns", columns), KEY("indexes", indexes),
              KEY("comment", comment), KEY("shard_column", shard_column));
STORED_RECORD(column_rule, KEY("drop", drop), KEY("name", name), KEY("type", type), KEY("collation", collation));
STORED_RECORD(inherited_settings, KEY("mapping", mapping), KEY("dml", dml), KEY("ddl", ddl), KEY("types", types),
              KEY("collation", collation));
STORED_RECORD(object_entry, KEY("pattern", pattern), KEY("inherited", inherited), KEY("where", where),
              KEY("columns", columns));
STORED_RECORD(task_definition, KEY("source_database", source_database), KEY("target_database", target_database),
              KEY("include", include), KEY("exclude", exclude), KEY("inherited", inherited), KEY("objects", objects),
              KEY("phases", phases), KEY("start", start), KEY("lower_names", lower_names),
              KEY("shard_column", shard_column), KEY("shard_prefix", shard_prefix), KEY("existing_rows", existing_rows),
              KEY("zero_dates_as_null", zero_dates_as_null));
STORED_RECORD(task_tuning, KEY("stop_at_unfit_values", stop_at_unfit_values), KEY("workers", workers),
              KEY("rows_per_second", rows_per_second), KEY("bytes_per_second", bytes_per_second));
STORED_RECORD(object_settings, KEY("database", database), KEY("target", target), KEY("where", where), KEY("dml", dml),
              KEY("ddl", ddl), KEY("types", types), KEY("columns", columns), KEY("collation", collation));
STORED_RECORD(logged_statement, KEY("sql", sql), KEY("database", database), KEY("mode", mode),
              KEY("unix_microseconds", unix_microseconds), KEY("time_zone", time_zone),
              KEY("explicit_timestamp_defaults", explicit_timestamp_defaults), KEY("client_charset", client_charset),
              KEY("connection_charset", connection_charset));
STORED_RECORD(archive_gap, KEY("unfilled_columns", unfilled_columns), KEY("has_changed_identity", has_changed_identity),
              KEY("has_unmatched_updates", has_unmatched_updates), KEY("has_unapplied_inserts", has_unapplied_inserts),
              KEY("may_lack_rows", may_lack_rows));
STORED_RECORD(source_table_entry, KEY("id", id), KEY("source", source), KEY("definition_known", definition_known),
              KEY("state", state), KEY("was_live", was_streaming), KEY("load", load), KEY("table", table),
              KEY("settings", settings), KEY("wide_columns", widened_columns), KEY("former_names", former_names),
              KEY("former_columns", former_columns), KEY("helper_alters", shadow_table_alters),
              KEY("had_dropped_columns", had_dropped_columns), KEY("has_ambiguous_keys", has_ambiguous_keys),
              KEY("archive_gap", gap), KEY("has_key_table", has_key_table), KEY("key_table_owner", key_table_owner));
STORED_RECORD(detached_source, KEY("source", source), KEY("oid", oid));
STORED_RECORD(suspended_constraint, KEY("table", table), KEY("name", name), KEY("definition", definition),
              KEY("is_trigger", is_trigger));
STORED_RECORD(target_table_entry, KEY("id", id), KEY("model", model), KEY("existing", is_preexisting),
              KEY("built", is_created), KEY("fresh", is_initial_load), KEY("has_other_rows", has_foreign_rows),
              KEY("has_old_rows", has_retained_rows), KEY("long_keys", uses_hashed_indexes),
              KEY("has_outdated_model", has_outdated_model), KEY("left", last_source),
              KEY("set_asides", suspended_constraints), KEY("notes", notes), KEY("skipped_objects", skipped_objects));
STORED_RECORD(reload_request, KEY("number", number), KEY("patterns", patterns));
STORED_RECORD(task_settings, KEY("definition", definition), KEY("tuning", tuning));
STORED_RECORD(task_record, KEY("source", source), KEY("definition", definition),
              KEY("definition_number", definition_number), KEY("undoes", is_rollback), KEY("tuning", tuning),
              KEY("databases", databases), KEY("created_unix_seconds", created_unix_seconds), KEY("outcome", outcome),
              KEY("error", error), KEY("redacted_error", redacted_error),
              KEY("has_protected_tables", has_protected_tables), KEY("superseded_settings", superseded_settings),
              KEY("lost_position", lost_position), KEY("paused", paused), KEY("runner_paused", runner_paused),
              KEY("ending", cutover_requested), KEY("reloads", reloads), KEY("last_reload", last_reload));
STORED_RECORD(modification, KEY("id", id), KEY("added", added), KEY("removed", removed), KEY("changed", changed),
              KEY("before", before), KEY("after", after), KEY("tuning_before", tuning_before),
              KEY("tuning_after", tuning_after), KEY("status", status), KEY("databases", databases),
              KEY("needs_loads", needs_loads), KEY("reason", reason), KEY("redacted_reason", redacted_reason),
              KEY("created_unix_seconds", created_unix_seconds), KEY("updated_unix_seconds", updated_unix_seconds));
STORED_RECORD(prepared_transaction, KEY("xid", xid), KEY("file", file), KEY("offset", offset));
STORED_RECORD(stream_details, KEY("server", server), KEY("file_unix_seconds", file_unix_seconds),
              KEY("skip_until", skip_until), KEY("prepared", prepared));
STORED_RECORD(view_column, KEY("source", source), KEY("target", target), KEY("kind", kind),
              KEY("is_unordered", is_unordered));
STORED_RECORD(view_record, KEY("source", source), KEY("target", target), KEY("definition", definition), KEY("sql", sql),
              KEY("problem", problem), KEY("reads", reads), KEY("columns", columns), KEY("grants", grants));
STORED_RECORD(pipeline_record, KEY("definition", definition), KEY("definition_number", definition_number),
              KEY("last_reload", last_reload), KEY("modified", modified),
              KEY("has_loaded_modified", has_loaded_modified), KEY("added_tables", added_tables),
              KEY("database_collations", database_collations), KEY("created_schemas", created_schemas),
              KEY("views", views), KEY("views_are_current", views_are_current), KEY("other_databases", other_databases),
              KEY("deferrals", deferrals));
STORED_RECORD(deferral, KEY("load", load), KEY("names", names), KEY("tables", tables));
STORED_RECORD(deferred_edit, KEY("operations", operations), KEY("definition", definition), KEY("table_ids", table_ids),
              KEY("sources", sources), KEY("targets", targets));
STORED_RECORD(shard_filter, KEY("column", column), KEY("value", value), KEY("is_prefix", is_prefix));
STORED_RECORD(existing_row_info, KEY("initial_values", initial_values), KEY("fits_new_types", fits_new_types));

// An operation is stored as an object with one key, its name.
template <class operation_type>
constexpr std::string_view operation_name;
#define STORED_OPERATION(name, type, ...)                            \
  template <>                                                        \
  constexpr std::string_view operation_name<operation::type> = name; \
  STORED_RECORD(operation::type, __VA_ARGS__)

STORED_OPERATION("create_schema", create_schema, KEY("name", name));
STORED_OPERATION("create_table", create_table, KEY("table", table));
STORED_OPERATION("drop_table", drop_table, KEY("table", table));
STORED_OPERATION("alter_table", alter_table, KEY("from", from), KEY("to", to), KEY("rows", rows));
STORED_OPERATION("rename_columns", rename_columns, KEY("table", table), KEY("renames", renames));
STORED_OPERATION("drop_column", drop_column, KEY("table", table), KEY("column", column));
STORED_OPERATION("cast_text_column", cast_text_column, KEY("table", table), KEY("column", column), KEY("type", type));
STORED_OPERATION("rename_relation", rename_relation, KEY("relation", relation), KEY("new_name", new_name),
                 KEY("table", table), KEY("if_exists", if_exists));
STORED_OPERATION("set_schema", set_schema, KEY("table", table), KEY("schema", schema));
STORED_OPERATION("compact_table", compact_table, KEY("table", table));
STORED_OPERATION("delete_rows", delete_rows, KEY("table", table), KEY("filter", filter), KEY("condition", condition));
STORED_OPERATION("update_rows", update_rows, KEY("table", table), KEY("values", values), KEY("filter", filter));
STORED_OPERATION("drop_views", drop_views, KEY("table", table), KEY("views", views));
STORED_OPERATION("create_index", create_index, KEY("table", table), KEY("index", index));
STORED_OPERATION("record_name_references", record_name_references, KEY("table", table));
STORED_OPERATION("restore_name_references", restore_name_references, KEY("table", table));
STORED_OPERATION("adopt_table", adopt_table, KEY("table", table), KEY("constraints", constraints));

template <class type>
concept mapped_record = !std::is_null_pointer_v<decltype(stored_keys<type>)>;
template <class type>
concept mapped_enum = !std::is_null_pointer_v<decltype(stored_values<type>)>;
template <class type>
concept identifier = std::same_as<type, object_id> || std::same_as<type, table_id> || std::same_as<type, load_id>;

template <mapped_enum enumeration>
std::string_view get_stored_value(enumeration enumerator) {
  for (const auto& [name, candidate] : stored_values<enumeration>) {
    if (candidate == enumerator) return name;
  }
  throw std::logic_error("an enumerator has no stored value in stored_format.cpp");
}

// Boost.JSON finds the conversions below through this context type.
struct stored_format {};

template <identifier type>
void tag_invoke(json::value_from_tag /*tag*/, json::value& output, type id, stored_format /*context*/) {
  output = std::to_underlying(id);
}

template <identifier type>
type tag_invoke(json::value_to_tag<type> /*tag*/, const json::value& input, stored_format /*context*/) {
  return static_cast<type>(input.to_number<std::uint64_t>());
}

template <mapped_enum type>
void tag_invoke(json::value_from_tag /*tag*/, json::value& output, type enumerator, stored_format /*context*/) {
  output = get_stored_value(enumerator);
}

template <mapped_enum type>
type tag_invoke(json::value_to_tag<type> /*tag*/, const json::value& input, stored_format /*context*/) {
  for (const auto& [name, enumerator] : stored_values<type>) {
    if (name == input.as_string()) return enumerator;
  }
  throw boost::system::system_error(json::error::unknown_name);
}

template <mapped_record type>
void tag_invoke(json::value_from_tag /*tag*/, json::value& output, const type& record, stored_format context) {
  static_assert(std::tuple_size_v<decltype(stored_keys<type>)> == boost::pfr::tuple_size_v<type>,
                "every member of a stored record needs a KEY");
  json::object& members = output.emplace_object();
  std::apply([&](const auto&... keys) { (json::value_from(record.*keys.pointer, context, members[keys.name]), ...); },
             stored_keys<type>);
  if constexpr (std::same_as<type, source_table_entry>)
    members["streams_on"] = record.state == table_state::reload_pending;
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& output, const target_operation& planned,
                stored_format context) {
  std::visit(
      [&]<class type>(const type& alternative) {
        json::value_from(alternative, context, output.emplace_object()[operation_name<type>]);
      },
      planned);
}

template <class member>
void read_member(const json::value* input, member& output) {
  if (input != nullptr) output = json::value_to<member>(*input, stored_format{});
}

// Format 1 stored skipped objects only among the notes, with a prefix.
std::vector<std::string> extract_skipped_objects(const std::vector<std::string>& notes) {
  constexpr std::string_view prefix = "not carried over: ";
  std::vector<std::string> skipped_objects;
  for (const std::string& note : notes) {
    if (note.starts_with(prefix)) skipped_objects.push_back(note.substr(prefix.size()));
  }
  return skipped_objects;
}

template <mapped_record type>
type tag_invoke(json::value_to_tag<type> /*tag*/, const json::value& input, stored_format /*context*/) {
  type record;
  const json::object& members = input.as_object();
  std::apply([&](const auto&... keys) { (read_member(members.if_contains(keys.name), record.*keys.pointer), ...); },
             stored_keys<type>);
  if constexpr (std::same_as<type, source_table_entry>) {
    if (members.at("streams_on").as_bool()) record.state = table_state::reload_pending;
  }
  if constexpr (std::same_as<type, target_table_entry>) {
    if (!members.contains("skipped_objects")) record.skipped_objects = extract_skipped_objects(record.notes);
  }
  return record;
}

target_operation tag_invoke(json::value_to_tag<target_operation> /*tag*/, const json::value& input,
                            stored_format context) {
  std::optional<target_operation> planned;
  boost::mp11::mp_for_each<target_operation>([&]<class type>(const type& /*alternative*/) {
    if (const json::value* body = input.as_object().if_contains(operation_name<type>))
      planned = json::value_to<type>(*body, context);
  });
  if (!planned) throw boost::system::system_error(json::error::unknown_name);
  return *planned;
}

}  // namespace

namespace state {

std::string to_text(modification_status status) { return std::string(get_stored_value(status)); }
std::string to_text(table_state state) { return std::string(get_stored_value(state)); }

// Binary defaults and ENUM values need not be UTF-8, so the text is stored as bytes and parsed without validation.
template <class record>
std::string to_json(const record& item) {
  return json::serialize(json::value_from(item, stored_format{}));
}

template <class record>
record from_json(const std::string& text) {
  try {
    json::parse_options options;
    options.allow_invalid_utf8 = true;
    return json::value_to<record>(json::parse(text, {}, options), stored_format{});
  } catch (const boost::system::system_error& error) {
    throw user_error("a record in the target's _penstock schema is corrupt (" + error.code().message() +
                     "); restore it from a backup, or drop that schema and run the task again");
  }
}

#define PENSTOCK_STORED(record)                \
  template std::string to_json(const record&); \
  template record from_json(const std::string&)

PENSTOCK_STORED(task_record);
PENSTOCK_STORED(modification);
PENSTOCK_STORED(stream_details);
PENSTOCK_STORED(pipeline_record);
PENSTOCK_STORED(source_table_entry);
PENSTOCK_STORED(target_table_entry);
PENSTOCK_STORED(target_table);
PENSTOCK_STORED(deferred_edit);
PENSTOCK_STORED(std::vector<std::string>);

}  // namespace state
}  // namespace penstock
