#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "schema/catalog/table_state.hpp"
#include "schema/model/source_table.hpp"
#include "schema/model/target_table.hpp"
#include "schema/rules/selection.hpp"

// The tables that a task tracks for one target database, as of its binlog position.
namespace penstock {

enum class object_id : std::uint32_t {};
enum class table_id : std::uint32_t { none };
enum class load_id : std::uint64_t { none };

// A statement from the binlog, in UTF-8, with the session settings that affect its meaning.
struct logged_statement {
  std::string sql;
  std::string database;
  std::uint64_t mode = 0;
  std::int64_t unix_microseconds = 0;
  std::string time_zone;
  bool explicit_timestamp_defaults = true;
  std::string client_charset;      // in which the server received `sql`; empty means UTF-8
  std::string connection_charset;  // to which the server converted its string literals; empty means UTF-8

  bool operator==(const logged_statement&) const = default;
};

// How an archive differs from its source in ways that row changes cannot repair, until its reload completes. See
// archive_planner.hpp.
struct archive_gap {
  std::vector<std::string> unfilled_columns;  // target columns that are NULL in older rows, oldest first
  bool has_changed_identity = false;          // keys, or any values of a keyless table, changed without row changes
  bool has_unmatched_updates = false;         // an update may have added a second version of a row
  bool has_unapplied_inserts = false;
  bool may_lack_rows = false;  // the source may have deleted such inserted rows

  bool operator==(const archive_gap&) const = default;
};

struct source_table_entry {
  object_id id{};
  source_table source;           // has no columns if the source has no such table
  bool definition_known = true;  // if false, only `source.name` is valid
  table_state state = table_state::pending;
  bool was_streaming = false;
  bool had_dropped_columns = false;  // unselected, and tracked so that they stay dropped if it is selected again
  load_id load = load_id::none;      // the load or deferral whose backlog takes its row changes
  table_id table = table_id::none;
  object_settings settings;
  std::set<std::string> widened_columns;  // BIGINT UNSIGNED keys with a value beyond bigint; in lower case
  std::vector<source_name> former_names;
  std::map<std::string, std::string> former_columns;  // from a previous name, in lower case, to the current one
  // The DDL that gh-ost or pt-online-schema-change has run on this table's shadow table, if all of it is known.
  std::optional<std::vector<logged_statement>> shadow_table_alters;
  // A key whose target value another source key can share changed during a load. Loads use a consistent snapshot.
  bool has_ambiguous_keys = false;
  archive_gap gap;
  bool has_key_table = false;                // cascades pass through its key table, and not through its target table
  std::optional<object_id> key_table_owner;  // set only in the entry of a key table; see key_tables.hpp

  bool operator==(const source_table_entry&) const = default;
  [[nodiscard]] bool is_selected() const { return state != table_state::unselected; }
  [[nodiscard]] bool is_user_table() const { return is_selected() && !key_table_owner; }
  // Its target table has, or will have once its deferral ends, the rows and the schema of the current position.
  [[nodiscard]] bool is_streaming() const { return state == table_state::streaming || state == table_state::deferred; }
};

// A foreign key or trigger of a preexisting table, dropped or disabled until finalization.
struct suspended_constraint {
  std::string table;  // quoted name of the table that has it
  std::string name;
  std::string definition;  // a foreign key's definition, or a trigger's firing mode
  bool is_trigger = false;

  bool operator==(const suspended_constraint&) const = default;
};

// The last source of a target table that has none. The OID shows whether a user has dropped or replaced the table.
struct detached_source {
  source_name source;
  std::uint32_t oid = 0;

  bool operator==(const detached_source&) const = default;
};

// It outlives its last source if that is removed from the task, or renamed to a name that the rules do not select.
struct target_table_entry {
  table_id id{};
  target_table model;              // what table plans write; during a reload the applied schema may still differ
  bool is_preexisting = false;     // penstock did not create it
  bool is_created = false;         // it has been created, or its constraints have been suspended
  bool is_initial_load = true;     // it has never been streaming, and holds only the rows of a load
  bool has_foreign_rows = false;   // rows from before the task, or of a shard that has been detached
  bool has_retained_rows = false;  // a TRUNCATE or DROP was not replayed
  bool uses_hashed_indexes = false;
  bool has_outdated_model = false;  // comments or defaults changed during a load, and are applied when it completes
  std::optional<detached_source> last_source;
  std::vector<suspended_constraint> suspended_constraints;
  std::vector<std::string> notes;            // renamed and skipped objects, for the user
  std::vector<std::string> skipped_objects;  // defaults and indexes that are not migrated, each with the reason

  bool operator==(const target_table_entry&) const = default;
  // Whether the rows of one source can be distinguished from all other rows of the table.
  [[nodiscard]] bool can_identify_source_rows(bool has_several_sources) const {
    return !model.shard_column.empty() || (!has_several_sources && !has_foreign_rows);
  }
};

struct catalog {
  std::map<object_id, source_table_entry> objects;
  std::map<table_id, target_table_entry> tables;

  [[nodiscard]] std::map<table_id, std::vector<const source_table_entry*>> get_source_entries() const {
    std::map<table_id, std::vector<const source_table_entry*>> result;
    for (const auto& [id, source_entry] : objects) {
      if (source_entry.table != table_id::none) result[source_entry.table].push_back(&source_entry);
    }
    return result;
  }
};

}  // namespace penstock
