// The views, grants and indexes that users create on the target survive the source's DDL.
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

struct analyzed_task : task {
  analyzed_task() {
    for (const char* role : {"view_owner", "view_reader"})
      run_on_target(fmt::format("DO $$BEGIN CREATE ROLE {}; EXCEPTION WHEN duplicate_object THEN NULL; END$$", role));
    run_on_source("CREATE TABLE t(id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 1)");
    start();
    wait();
  }

  void replicate_sql(const std::string& sql) const {
    run_on_source(sql);
    wait();
  }

  // Everything about the views in schema `reports` except their queries.
  [[nodiscard]] std::string describe_reports() const {
    return run_on_target(
        "SELECT relname, relkind, relowner::regrole, coalesce(relacl, acldefault('r', relowner)), reloptions, "
        "relispopulated, obj_description(c.oid, 'pg_class'), "
        "(SELECT array_agg((attacl, col_description(c.oid, attnum)) ORDER BY attnum) FROM pg_attribute "
        "WHERE attrelid = c.oid AND attnum > 0) FROM pg_class c WHERE relnamespace = 'reports'::regnamespace ORDER BY "
        "1");
  }

  [[nodiscard]] std::string can_read(const std::string& table) const {
    return run_on_target(fmt::format("SELECT has_table_privilege('view_reader', '{}', 'SELECT')", table));
  }
};

}  // namespace

TEST_CASE_METHOD(analyzed_task, "nested and materialized views are recreated around a type change",
                 "[servers][user-objects]") {
  run_on_target(
      "CREATE SCHEMA reports; GRANT ALL ON SCHEMA reports TO view_owner; GRANT SELECT ON t TO view_owner;"
      "CREATE VIEW reports.\"It's\" WITH (security_barrier) AS SELECT id, a FROM t WHERE id > 0 WITH CHECK OPTION;"
      "CREATE MATERIALIZED VIEW reports.filled AS SELECT a FROM reports.\"It's\"; CREATE UNIQUE INDEX ON "
      "reports.filled (a);"
      "CREATE MATERIALIZED VIEW reports.unfilled AS SELECT f.a FROM reports.filled f, t WITH NO DATA;"
      "ALTER VIEW reports.\"It's\" OWNER TO view_owner; GRANT SELECT (a) ON reports.\"It's\" TO view_reader;"
      "GRANT SELECT ON reports.filled TO view_reader WITH GRANT OPTION; COMMENT ON VIEW reports.\"It's\" IS 'it''s';"
      "COMMENT ON COLUMN reports.filled.a IS 'a'; ALTER DEFAULT PRIVILEGES IN SCHEMA reports GRANT SELECT ON TABLES TO "
      "PUBLIC");
  const std::string before = describe_reports();
  std::string expected_load_count = "1";
  SECTION("that is replayed") { replicate_sql("ALTER TABLE t MODIFY a BIGINT"); }
  SECTION("that reloads") {
    replicate_sql("SET sql_mode = ''; ALTER TABLE t MODIFY a FLOAT(3, 1)");
    expected_load_count = "2";
  }
  CHECK(run_on_target("SELECT loads FROM _penstock.objects") == expected_load_count);
  CHECK(run_on_target("SELECT a, pg_typeof(a) = 'integer'::regtype FROM reports.filled") == "1|f");
  CHECK(describe_reports() == before);
}

TEST_CASE_METHOD(analyzed_task, "a view on a dropped column or table blocks the table and is named",
                 "[servers][user-objects]") {
  run_on_target("CREATE VIEW report AS SELECT a, b FROM t");
  const std::string sql = GENERATE("ALTER TABLE t DROP b", "ALTER TABLE t DROP b, MODIFY a BIGINT", "DROP TABLE t");
  run_on_source(sql);
  CHECK_THAT(run_command("wait --timeout 60").err, ContainsSubstring("which is read by view public.report"));
  CHECK(run_on_target("SELECT * FROM report") == "1|1");
  run_on_target("DROP VIEW report");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(analyzed_task, "a view on a replicated view survives its replacement", "[servers][user-objects]") {
  replicate_sql("CREATE VIEW v AS SELECT id, a FROM t");
  run_on_target("CREATE VIEW report AS SELECT a FROM v; GRANT SELECT ON report, v TO view_reader");
  replicate_sql("ALTER TABLE t MODIFY a BIGINT; INSERT INTO t VALUES (2, 5000000000, 2)");
  CHECK(run_on_target("SELECT max(a) FROM report") == "5000000000");
  CHECK(can_read("report") + can_read("v") == "tt");
  replicate_sql("DROP VIEW v");
  CHECK_THROWS_WITH(run_on_target("SELECT * FROM report"), ContainsSubstring("no longer replicated"));
  replicate_sql("CREATE VIEW v AS SELECT b AS a FROM t");
  CHECK(run_on_target("SELECT max(a) FROM report") == "2");
}

TEST_CASE_METHOD(analyzed_task, "views, grants and indexes stay with the name when tables are swapped",
                 "[servers][user-objects]") {
  run_on_target(
      "CREATE VIEW report AS SELECT a FROM t; CREATE MATERIALIZED VIEW total AS SELECT sum(a) FROM report;"
      "GRANT SELECT ON t TO view_reader; CREATE INDEX by_a ON t (a)");
  const std::string create_new_table = "CREATE TABLE {0} LIKE t; INSERT INTO {0} VALUES (2, 2, 2);";
  replicate_sql(fmt::format(fmt::runtime(create_new_table), "t_new") +
                fmt::format(fmt::runtime(create_new_table), "acc2.t_new"));
  const std::string sql =
      GENERATE("RENAME TABLE t TO t_bak, t_new TO t", "RENAME TABLE t TO t_bak, t_new TO t; DROP TABLE t_bak",
               "ALTER TABLE t RENAME t_bak; ALTER TABLE t_new RENAME t", "RENAME TABLE t TO x, t_new TO t, x TO t_new",
               "RENAME TABLE t TO t_bak, acc2.t_new TO t", "RENAME TABLE t TO acc2.t_bak, t_new TO t",
               "RENAME TABLE t TO t_bak; CREATE TABLE t LIKE t_new; INSERT INTO t SELECT * FROM t_new");
  INFO(sql);
  replicate_sql(sql);
  replicate_sql("INSERT INTO t VALUES (3, 3, 3)");
  CHECK(run_on_target("SELECT a FROM report ORDER BY a") == "2; 3");
  CHECK(run_on_target("SELECT indrelid::regclass FROM pg_index WHERE indexrelid = 'by_a'::regclass") == "t");
  CHECK(can_read("t") == "t");
  CHECK(run_on_target("SELECT count(*) FROM total") == "1");
}

TEST_CASE_METHOD(analyzed_task, "a swap exchanges the grants, and both sides of a join", "[servers][user-objects]") {
  replicate_sql("CREATE TABLE u LIKE t; INSERT INTO u VALUES (2, 2, 2)");
  run_on_target("CREATE VIEW report AS SELECT t.a, u.b FROM t, u; GRANT SELECT ON u TO view_reader");
  replicate_sql("RENAME TABLE t TO x, u TO t, x TO u");
  CHECK(run_on_target("SELECT * FROM report") == "2|1");
  CHECK(can_read("t") + can_read("u") == "ft");
}

TEST_CASE_METHOD(analyzed_task, "a swap gives no role more rows than it could read before", "[servers][user-objects]") {
  run_on_target(
      "GRANT SELECT ON t TO view_reader, view_owner; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY low ON t "
      "USING (a < 2)");
  replicate_sql("CREATE TABLE t_new LIKE t; INSERT INTO t_new VALUES (1, 1, 1), (2, 2, 2); RENAME TABLE t TO t_bak");
  run_on_target("REVOKE ALL ON t_bak FROM view_owner");
  replicate_sql("RENAME TABLE t_new TO t");
  const auto reader = connect_target();
  reader->execute({"SET row_security = on", "SET ROLE view_reader"});
  CHECK(reader->query_value("SELECT count(*) FROM t") == "1");
  CHECK(run_on_target("SELECT has_table_privilege('view_owner', 't', 'SELECT')") == "f");
}

TEST_CASE_METHOD(task, "a soak test of DDL and crashes beside long readers and user views reloads nothing",
                 "[servers][soak][user-objects]") {
  constexpr int account_count = 500;
  const string_list tables{"accounts", "notes", "children", "badges"};
  workload::create_tables(*this, account_count);
  for (const std::string& table : tables)
    run_on_source(fmt::format("ALTER TABLE {} ADD extra SMALLINT DEFAULT 3", table));
  start();
  wait();
  const std::string load_counts = run_on_target("SELECT source, loads FROM _penstock.objects ORDER BY 1");
  for (const std::string& table : tables)
    run_on_target(
        fmt::format("CREATE VIEW {0}_report AS SELECT extra FROM {0}; CREATE MATERIALIZED VIEW {0}_total AS SELECT "
                    "sum(extra) FROM {0}_report",
                    table));
  workload application(*this, account_count);
  random_generator random;
  const auto reader = connect_target();
  for (int round = 0; round < random_generator::scale_iterations(12); ++round) {
    if (random.one_in(2))
      reader->execute({"ROLLBACK", "BEGIN", fmt::format("SELECT count(*) FROM {}_report", random.pick_item(tables))});
    run_on_source(fmt::format("ALTER TABLE {} {}", random.pick_item(tables),
                              random.one_in(2) ? fmt::format("ADD c{} INT DEFAULT 7", round)
                                               : "MODIFY extra " + random.pick("SMALLINT|INT|BIGINT") + " DEFAULT 3"));
    application.wait_for_commits(random.next_int(5, 100));
    if (random.one_in(3)) start();
  }
  CHECK(application.stop() == "");
  reader->execute({"ROLLBACK"});
  wait();
  require_tables_equal();
  CHECK(run_on_target("SELECT source, loads FROM _penstock.objects ORDER BY 1") == load_counts);
  CHECK(run_on_target("SELECT count(*) FROM pg_matviews WHERE ispopulated") == "4");
}

}  // namespace penstock::testing
