#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

// Table a is replicating. Table b exists on the source, and is not selected.
struct running_task : task {
  running_task() {
    run_on_source(build_numbers_table_sql(3000) +
                  "CREATE TABLE a(id INT PRIMARY KEY, flag INT); CREATE TABLE b(id INT PRIMARY KEY, flag INT);"
                  "INSERT INTO a VALUES (1, 0), (2, 1), (3, 1); INSERT INTO b SELECT n, n FROM acc2.numbers");
    define("include: [acc.a]");
    start();
    wait();
  }

  void apply(std::string_view lines) {
    define(lines);
    run_command_checked("apply --yes");
  }

  [[nodiscard]] std::string get_last_modification_status() const {
    return std::string(run_json_command("history").as_array().back().at("status").as_string());
  }

  void wait_for_modification_status(const std::string& expected) const {
    wait_until(expected, [&] { return get_last_modification_status() == expected; });
  }

  void check_rejected(std::string_view line, const std::string& cause) const {
    const process_result result = run_command(line);
    CAPTURE(line);
    CHECK(result.status == 3);
    CHECK_THAT(result.err, ContainsSubstring(cause));
  }
};

}  // namespace

TEST_CASE_METHOD(running_task, "a pause persists across restarts, and keeps additions pending",
                 "[servers][modifications]") {
  run_command_checked("pause");
  run_on_source("INSERT INTO a VALUES (4, 0)");
  start();
  apply("");
  CHECK_THAT(run_command("wait --timeout 1").err, ContainsSubstring("paused"));
  CHECK(get_state() == "paused");
  CHECK(get_last_modification_status() == "pending");
  CHECK(run_on_target("SELECT count(*) FROM a") == "3");
  check_rejected("history 1 --stop", "only one that is running");
  check_rejected("history 1 --retry", "only one that is failed");
  define("include: [acc.b]");
  check_rejected("apply --yes", "still pending");

  run_command_checked("history 1 --cancel");
  CHECK(get_last_modification_status() == "canceled");
  check_rejected("history 1 --cancel", "only one that is pending");
  apply("");
  run_command_checked("resume");
  wait();
  CHECK(get_last_modification_status() == "successful");
  require_tables_equal();
}

TEST_CASE_METHOD(running_task, "history --stop rolls back an addition while other tables replicate",
                 "[servers][modifications]") {
  apply("limits: {rows_per_second: 50}");
  wait_for_modification_status("running");
  CHECK(get_state() == "modifying");
  check_rejected("history 1 --cancel", "only one that is pending");
  run_on_source("INSERT INTO a VALUES (4, 0)");
  wait_until("the other table's change", [&] { return run_on_target("SELECT count(*) FROM a") == "4"; });
  run_command_checked("history 1 --stop");
  wait();
  CHECK(get_last_modification_status() == "terminated");
  CHECK(list_target_tables(*this) == std::set<std::string>{"public.a"});
  CHECK_THAT(run_command_checked("history 1"), ContainsSubstring("Old settings") && ContainsSubstring("acc.a") &&
                                                   ContainsSubstring("rows_per_second: 50"));
}

TEST_CASE_METHOD(running_task, "limits change immediately, also during a load", "[servers][modifications]") {
  apply("limits: {rows_per_second: 1}");
  wait_for_modification_status("running");
  apply("workers: 2");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(running_task, "a failed addition is rolled back, and can be retried", "[servers][modifications]") {
  apply("objects: {acc.b: {columns: {flag: {type: boolean}}}}");
  CHECK_THAT(run_command("wait").err, ContainsSubstring("modification 1 has failed"));
  CHECK(get_state() != "failed");
  run_on_source("UPDATE b SET flag = 1");
  run_command_checked("history 1 --retry");
  wait();
  CHECK(get_last_modification_status() == "successful");
  require_tables_equal();
}

TEST_CASE_METHOD(running_task, "a failed task resumes after the failing table is removed", "[servers][modifications]") {
  run_on_source("CREATE TABLE c(id INT)");
  apply("include: [acc.a, acc.b]\nobjects: {acc.a: {columns: {flag: {type: boolean}}}}");
  wait();
  run_on_source("INSERT INTO a VALUES (4, 2); DELETE FROM b WHERE id > 1");
  CHECK(runner.value().wait().status == 1);
  CHECK(get_state() == "failed");
  CHECK_THAT(run_command("wait").err, ContainsSubstring("flag"));
  define("include: [acc.b, acc.c]");
  check_rejected("apply --yes", "nothing can be added");
  apply("include: [acc.b]");
  start();
  wait();
  CHECK(run_on_target("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)") == "3|1");
}

TEST_CASE_METHOD(running_task, "a changed filter does not rewrite matching rows, and needs --yes to delete",
                 "[servers][modifications]") {
  const std::string original_xmin = run_on_target("SELECT xmin FROM a WHERE id = 2");
  stop();
  define("include: [acc.a]\nobjects: {acc.a: {where: flag = 1}}");
  CHECK_THAT(run_command_checked("plan"), ContainsSubstring("deletes 1 row"));
  check_rejected("apply", "--yes");
  check_rejected("sync", "--yes");
  run_command_checked("sync --yes --until-caught-up");
  CHECK(run_on_target("SELECT string_agg(id::text, ',' ORDER BY id), min(xmin::text) FROM a") ==
        "2,3|" + original_xmin);
  define("include: [acc.a]\nobjects: {acc.a: {where: flag >= 0}}");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT count(*) FROM a") == "3");
}

TEST_CASE_METHOD(running_task, "two URLs use the stored settings", "[servers][modifications]") {
  stop();
  CHECK(process({PENSTOCK_PROGRAM, "sync", source_url, target_url, "--until-caught-up"}).wait().status == 0);
  CHECK(list_target_tables(*this) == std::set<std::string>{"public.a"});
}

TEST_CASE_METHOD(running_task, "a started task rejects a change of shard_prefix or of the source",
                 "[servers][modifications]") {
  define("include: [acc.a]\nshard_prefix: eu");
  check_rejected("apply --yes", "shard_prefix cannot change");
  check_rejected("reset --yes", "a runner holds");
  source_url = source + "/acc2";
  define("name: acc");
  check_rejected("apply --yes", "another source");
  check_rejected("sync", "another source");
}

TEST_CASE_METHOD(task, "apply stores a task that has not started without a modification", "[servers][modifications]") {
  run_on_source("CREATE TABLE a(id INT); CREATE TABLE b(id INT)");
  run_command_checked("plan");
  CHECK(run_on_target("SELECT count(*) FROM pg_namespace WHERE nspname = '_penstock'") == "0");
  run_command_checked("apply --yes");
  define("include: [acc.a]");
  run_command_checked("apply --yes");
  CHECK(get_state() == "not_started");
  run_command_checked("sync --until-caught-up");
  CHECK(get_state() == "stopped");
  CHECK(run_json_command("history").as_array().empty());
  CHECK(list_target_tables(*this) == std::set<std::string>{"public.a"});
}

TEST_CASE_METHOD(task, "random modifications under writes and kills give the result of a new migration",
                 "[servers][modifications]") {
  workload::create_tables(*this, 3000);
  start();
  wait();
  workload application(*this, 3000);
  random_generator random;
  std::string lines;
  for (int round = 0; round < random_generator::scale_iterations(10); ++round) {
    const bool is_last = round + 1 == random_generator::scale_iterations(10);
    lines = fmt::format(
        "exclude: [{}]\nobjects:\n  acc.accounts: {{{}}}\n  acc.notes: {{{}}}\n  acc.badges: {{{}}}\n  acc.children: "
        "{{{}}}\n  acc.toys: "
        "{{{}}}",
        is_last ? "" : random.pick("|acc.notes|acc.parents|acc.children|acc.toys, acc.badges"),
        random.pick("|where: balance > 100|where: \"padding LIKE 'a%'\"|columns: {padding: {drop: true}}|columns: "
                    "{balance: {name: amount, type: numeric}}"),
        random.pick("|where: n % 3 = 0|where: body IS NULL, columns: {body: {drop: true}}"),
        random.pick("|where: code < 150|columns: {code: {type: text}}"), random.pick("||where: id % 2 = 0"),
        random.pick("|where: id % 3 = 0|where: child IS NOT NULL"));
    CAPTURE(lines);
    define(lines);
    run_command_checked("apply --yes");
    application.wait_for_commits(random.next_int(1, 60));
    if (random.one_in(2)) start();
    wait();
  }
  CHECK(application.stop() == "");
  wait();
  run_command_checked("verify");
  CHECK(run_json_command("status").at("drift") == 0);
  target_url = target + "/acc2";
  define(lines);
  run_command_checked("sync --until-caught-up");
  CHECK(list_target_definitions(*this, "acc") == list_target_definitions(*this, "acc2"));
  for (const std::string& table : list_target_tables(*this)) {
    const std::string digest = fmt::format("SELECT count(*), sum(hashtext(to_jsonb(t)::text)) FROM {} t", table);
    CHECK(run_on_target(digest) == run_on_target(digest, "acc2"));
  }
}

TEST_CASE("the target table of a removed source table is not overwritten", "[servers][modifications]") {
  task test_task;
  test_task.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE u(id INT PRIMARY KEY) SELECT 2 id");
  const auto sync_with = [&](std::string_view lines, const std::string& options = "") {
    test_task.define(lines);
    return test_task.run_command("sync --until-caught-up" + options).err;
  };
  sync_with("include: [acc.t]");

  SECTION("another source table needs existing_rows and --yes") {
    CHECK_THAT(sync_with("include: [acc.u=public.t]"), ContainsSubstring("existing_rows"));
    const std::string replace_settings = "include: [acc.u=public.t]\nexisting_rows: replace";
    CHECK_THAT(sync_with(replace_settings), ContainsSubstring("--yes"));
    CHECK(test_task.run_on_target("TABLE t") == "1");
    sync_with(replace_settings, " --yes");
    CHECK(test_task.run_on_target("TABLE t") == "2");
  }
  SECTION("it is recreated if it was dropped") {
    sync_with("include: [acc.u]");
    test_task.run_on_target("DROP TABLE t; DROP TABLE u");
    test_task.run_command_checked("reload u");
    sync_with("include: [acc.t, acc.u]");
    test_task.require_tables_equal();
  }
  SECTION("a user's table of the same name is kept") {
    sync_with("include: [acc.u]");
    test_task.run_on_target("DROP TABLE t; CREATE TABLE t AS SELECT 9 id");
    CHECK_THAT(sync_with("include: [acc.t, acc.u]"), ContainsSubstring("existing_rows"));
    test_task.run_command_checked("reset --drop --yes");
    CHECK(test_task.run_on_target("TABLE t") == "9");
  }
}

TEST_CASE("a dropped column is not copied to another target database", "[servers][modifications]") {
  task test_task;
  test_task.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY, card INT) SELECT 1 id, 4111 card; CREATE TABLE acc2.other(id INT)");
  const std::string rules =
      "include: [acc.*, acc2.*=acc2.public.*]\nobjects:\n  acc.t:\n    columns: {card: {drop: true}}";
  test_task.define(rules);
  test_task.run_command_checked("sync --until-caught-up");
  SECTION("when its table is renamed") {
    test_task.run_on_source("RENAME TABLE t TO acc2.t");
    test_task.run_command_checked("sync --until-caught-up");
    CHECK(test_task.run_on_target("TABLE t", "acc2") == "1");
  }
  SECTION("when it was renamed, and its table is mapped there") {
    test_task.run_on_source("ALTER TABLE t CHANGE card pan INT");
    test_task.run_command_checked("sync --until-caught-up");
    test_task.define(rules + "\n    mapping: acc2.public.t");
    CHECK_THAT(test_task.run_command("apply --yes").err, ContainsSubstring("no column card"));
  }
}

TEST_CASE("a sequence that two tables share is set to the larger AUTO_INCREMENT value", "[servers][modifications]") {
  task test_task;
  test_task.run_on_source(
      "CREATE TABLE a(id INT AUTO_INCREMENT PRIMARY KEY) SELECT 70 id; "
      "CREATE TABLE b(id INT AUTO_INCREMENT PRIMARY KEY) SELECT 3 id");
  test_task.run_on_target(
      "CREATE SEQUENCE ids; CREATE TABLE a(id int PRIMARY KEY DEFAULT nextval('ids')); "
      "CREATE TABLE b(LIKE a INCLUDING ALL)");
  test_task.run_command_checked("migrate");
  CHECK(test_task.run_on_target("SELECT nextval('ids')") == "71");
}

TEST_CASE("tasks on two source servers merge into one table", "[servers][own-servers][modifications]") {
  const dedicated_server other_source(get_source_server_name());
  task us({.source = other_source.url});
  task eu;
  for (task* test_task : {&eu, &us}) {
    test_task->define(fmt::format("name: {0}\nshard_prefix: {0}", test_task == &eu ? "eu" : "us"));
    test_task->run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
  }
  eu.start();
  us.start();
  eu.wait();
  us.wait();
  eu.run_on_source("TRUNCATE t; ALTER TABLE t ADD v INT NOT NULL; INSERT INTO t VALUES (1, 7)");
  eu.wait();
  us.run_on_source("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3)");
  us.run_command_checked("reload t");
  us.wait();
  CHECK(eu.run_on_target("SELECT _shard, id, v FROM t ORDER BY 1, 2") == "eu:acc.t|1|7; us:acc.t|1|; us:acc.t|3|");
  eu.run_command_checked("verify");

  eu.run_on_source("ALTER TABLE t MODIFY id VARCHAR(9)");
  eu.wait();
  us.run_on_source("UPDATE t SET id = 4 WHERE id = 3");
  us.wait();
  CHECK(eu.run_on_target("SELECT id FROM t WHERE _shard LIKE 'us%' ORDER BY 1") == "1; 4");
  us.run_command_checked("verify");
  us.stop();
  us.run_command_checked("reset --drop --yes");
  CHECK(eu.run_on_target("SELECT _shard FROM t") == "eu:acc.t");
}

}  // namespace penstock::testing
