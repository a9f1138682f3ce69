#include "connectors/state/migrations.hpp"

#include <fmt/format.h>

// Users keep this state for years. A change to these tables, to a key in stored_format.cpp or to the encoding in
// schema/plan/change.hpp needs a tested migration, in a format version that has not been released.
namespace penstock::state {
namespace {

constexpr const char* lock_format = "SELECT pg_advisory_xact_lock(1885695603, 0)";

// Released: never edit these statements.
std::vector<std::string> create_version_1() {
  return {
      "CREATE TABLE _penstock.format (version integer NOT NULL)",
      "INSERT INTO _penstock.format VALUES (1)",
      "CREATE TABLE _penstock.tasks (name text PRIMARY KEY, record text NOT NULL)",
      "CREATE TABLE _penstock.modifications (task text REFERENCES _penstock.tasks ON DELETE CASCADE, id bigint, "
      "record text NOT NULL, PRIMARY KEY (task, id))",
      "CREATE TABLE _penstock.reports (task text REFERENCES _penstock.tasks ON DELETE CASCADE, kind text, "
      "made_at timestamptz NOT NULL DEFAULT now(), body text NOT NULL, PRIMARY KEY (task, kind))",
      "CREATE TABLE _penstock.pipelines (task text PRIMARY KEY, definition_number bigint NOT NULL, "
      "last_reload bigint NOT NULL, views_are_current boolean NOT NULL, record bytea NOT NULL)",
      "CREATE TABLE _penstock.positions (task text PRIMARY KEY REFERENCES _penstock.pipelines ON DELETE CASCADE, "
      "file text NOT NULL, file_offset bigint NOT NULL, gtids text NOT NULL, details text NOT NULL, "
      "lag_seconds float8 NOT NULL, drift bigint NOT NULL, updated_at timestamptz NOT NULL) WITH (fillfactor = 10)",
      "CREATE TABLE _penstock.tables (task text REFERENCES _penstock.pipelines ON DELETE CASCADE, id integer, "
      "name text NOT NULL, record bytea NOT NULL, PRIMARY KEY (task, id))",
      "CREATE TABLE _penstock.shapes (name text PRIMARY KEY, model bytea NOT NULL)",
      "CREATE TABLE _penstock.objects (task text REFERENCES _penstock.pipelines ON DELETE CASCADE, id integer, "
      "source text NOT NULL, target text NOT NULL, filter text NOT NULL, state text NOT NULL, "
      "loads integer NOT NULL DEFAULT 0, rows_copied bigint NOT NULL DEFAULT 0, record bytea NOT NULL, PRIMARY KEY "
      "(task, id))",
      "CREATE TABLE _penstock.loads (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "
      "task text NOT NULL REFERENCES _penstock.pipelines ON DELETE CASCADE, lease bigint NOT NULL DEFAULT 0)",
      "CREATE PROCEDURE _penstock.hold(bigint, bigint) LANGUAGE plpgsql AS $$BEGIN "
      "PERFORM FROM _penstock.loads WHERE id = $1 AND lease = $2 FOR SHARE; "
      "IF NOT FOUND THEN RAISE serialization_failure USING MESSAGE = 'another runner has taken over the load'; END IF; "
      "END$$",
      "CREATE TABLE _penstock.load_members (load bigint REFERENCES _penstock.loads ON DELETE CASCADE, object integer, "
      "step text NOT NULL, staged boolean NOT NULL, rows_expected bigint NOT NULL, "
      "horizon_file bigint NOT NULL DEFAULT 0, horizon_offset bigint NOT NULL DEFAULT 0, PRIMARY KEY (load, object))",
      "CREATE TABLE _penstock.ranges (load bigint REFERENCES _penstock.loads ON DELETE CASCADE, object integer, number "
      "bigint, "
      "lower_bound text NOT NULL, upper_bound text NOT NULL, row_count bigint NOT NULL, PRIMARY KEY (load, object, "
      "number))",
      "CREATE TABLE _penstock.backlog (load bigint NOT NULL, number bigint GENERATED ALWAYS AS IDENTITY, "
      "changes bytea NOT NULL, PRIMARY KEY (load, number))",
      "ALTER TABLE _penstock.backlog ALTER changes SET STORAGE EXTERNAL",
      "CREATE TABLE _penstock.altered_values (task text NOT NULL, source_table text NOT NULL, row_key text, "
      "column_name text NOT NULL, reason text NOT NULL, original bytea NOT NULL, altered_at timestamptz NOT NULL "
      "DEFAULT now())",
      "CREATE UNIQUE INDEX ON _penstock.altered_values (task, source_table, column_name, md5(row_key), md5(original))",
  };
}

std::vector<std::string> migrate_to_version_2() {
  return {
      // A publication FOR ALL TABLES rejects UPDATE and DELETE on a table without a replica identity.
      "ALTER TABLE _penstock.format REPLICA IDENTITY FULL",
      "ALTER TABLE _penstock.altered_values REPLICA IDENTITY FULL",
      "CREATE TABLE _penstock.protected_tables (relation regclass PRIMARY KEY, original_oid oid, task text NOT NULL, "
      "is_cut_over boolean NOT NULL, migration_txid bigint, protected_at timestamptz NOT NULL DEFAULT now())",
      // Format 1 created target and staging tables without one, too.
      "DO $$DECLARE relation regclass; BEGIN FOR relation IN SELECT c.oid FROM pg_class c "
      "WHERE EXISTS (SELECT FROM pg_publication WHERE puballtables) AND relkind = 'r' AND relreplident <> 'f' "
      "AND (relnamespace = '_penstock'::regnamespace OR c.oid IN (SELECT to_regclass(name) FROM _penstock.tables)) "
      "AND pg_has_role(relowner, 'USAGE') AND pg_get_replica_identity_index(c.oid) IS NULL "
      "LOOP EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation); END LOOP; END$$",
      // For deferrals, and for the errors of loads that are retried.
      "ALTER TABLE _penstock.loads ADD is_deferral boolean NOT NULL DEFAULT false, ADD snapshot bytea, ADD error text, "
      "ADD redacted_error text, ADD is_blocked boolean NOT NULL DEFAULT false, ADD attempted_at timestamptz",
      "ALTER TABLE _penstock.objects ADD load bigint, ADD was_live boolean NOT NULL DEFAULT false, ADD stale_since "
      "timestamptz",
      "UPDATE _penstock.objects SET was_live = true WHERE state = 'live'",
      "ALTER TABLE _penstock.load_members ADD rows_read bigint NOT NULL DEFAULT 0",
      "CREATE TABLE _penstock.events (task text, id bigint GENERATED ALWAYS AS IDENTITY, "
      "logged_at timestamptz NOT NULL DEFAULT clock_timestamp(), kind text NOT NULL, object text NOT NULL, "
      "text text NOT NULL, redacted_text text NOT NULL, PRIMARY KEY (task, id))",
      "CREATE TABLE _penstock.name_references (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL, "
      "relation oid NOT NULL, kind text NOT NULL, object text NOT NULL, definition text NOT NULL, fingerprint text, "
      "is_due boolean NOT NULL DEFAULT false)",
      "CREATE INDEX ON _penstock.name_references (name)",
      "ALTER TABLE _penstock.backlog ADD operation_count integer, ADD writer_transaction bigint",
      "ALTER TABLE _penstock.backlog ALTER writer_transaction SET DEFAULT txid_current()",
      "UPDATE _penstock.format SET version = 2",
  };
}

// Zero if there is no `_penstock` schema.
int read_format_version(postgres::session& target) {
  if (target.query("SELECT FROM pg_tables WHERE schemaname = '_penstock' AND tablename = 'format'").empty()) return 0;
  return parse_number<int>(target.query_value("SELECT version FROM _penstock.format")).value_or(0);
}

}  // namespace

void check_format_version(int stored) {
  if (stored <= format_version) return;
  throw precondition_error(fmt::format(
      "the target's _penstock schema has format {}, and this version supports formats up to {}; use a newer penstock",
      stored, format_version));
}

void prepare_format(postgres::session& target) {
  if (read_format_version(target) == format_version) return;
  postgres::transaction migration(target);
  target.query(lock_format);
  const int stored_version = read_format_version(target);
  check_format_version(stored_version);
  if (stored_version == 0) {
    // An administrator may have created the schema for a user who lacks the privilege.
    if (target.query("SELECT FROM pg_namespace WHERE nspname = '_penstock'").empty())
      target.defer({"CREATE SCHEMA _penstock"});
    target.execute(create_version_1());
  }
  if (stored_version < 2) target.execute(migrate_to_version_2());
  migration.commit();
}

void delete_task_state(postgres::session& target, const std::string& task) {
  target.query(lock_format);
  for (const char* sql : {
           "DELETE FROM _penstock.backlog WHERE load IN (SELECT id FROM _penstock.loads WHERE task = $1)",
           "DELETE FROM _penstock.altered_values WHERE task = $1",
           "DELETE FROM _penstock.events WHERE task = $1",
           "DELETE FROM _penstock.pipelines WHERE task = $1",
           "DELETE FROM _penstock.tasks WHERE name = $1",
       }) {
    target.defer({sql, {task}});
  }
  target.defer({"DELETE FROM _penstock.shapes WHERE name NOT IN (SELECT name FROM _penstock.tables)"});
  target.defer({"DELETE FROM _penstock.protected_tables WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)"});
  const result_rows remaining_rows = target.query(
      "SELECT FROM _penstock.tasks UNION ALL SELECT FROM _penstock.pipelines "
      "UNION ALL SELECT FROM _penstock.protected_tables LIMIT 1");
  if (!remaining_rows.empty()) return;
  // No CASCADE: a user's object that depends on these tables must cause an error instead of being dropped.
  target.execute(
      {"DROP TABLE _penstock.format, _penstock.tasks, _penstock.modifications, _penstock.reports, _penstock.pipelines, "
       "_penstock.positions, _penstock.tables, _penstock.shapes, _penstock.objects, _penstock.loads, "
       "_penstock.load_members, _penstock.ranges, _penstock.backlog, _penstock.altered_values, "
       "_penstock.protected_tables, _penstock.events, _penstock.name_references",
       "DROP PROCEDURE _penstock.hold"});
  if (target.query("SELECT FROM pg_class WHERE relnamespace = '_penstock'::regnamespace").empty())
    target.execute({"DROP SCHEMA _penstock"});
}

}  // namespace penstock::state
