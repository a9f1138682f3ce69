// After a cutover, the target tables belong to the application. No command overwrites them without --yes.
#include <filesystem>

#include <catch2/generators/catch_generators.hpp>
#include <yaml-cpp/yaml.h>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

// Table t has row 1 on the source.
struct replacing_task : task {
  replacing_task() {
    run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    define("existing_rows: replace");
  }

  // Adds row 2 on the target afterward, as the application would.
  void cut_over() const {
    run_command_checked("sync --until-caught-up");
    run_command_checked("cutover --yes");
    run_on_target("INSERT INTO t VALUES (2)");
  }

  [[nodiscard]] std::string read_target_ids(const std::string& table = "t") const {
    return run_on_target(fmt::format("SELECT id FROM {} ORDER BY id", table));
  }

  void check_needs_yes(std::string_view command, const std::string& cause = "was cut over") const {
    CAPTURE(command);
    const process_result result = run_command(command);
    CHECK(result.status == 3);
    CHECK_THAT(result.out + result.err, ContainsSubstring(cause) && ContainsSubstring("--yes"));
  }

  [[nodiscard]] bool has_state_schema() const {
    return run_on_target("SELECT count(*) FROM pg_namespace WHERE nspname = '_penstock'") == "1";
  }

  // Reverts migrate_to_version_2.
  void convert_state_to_format_1(const std::string& database = "acc") const {
    run_on_target(
        "SET search_path = _penstock; DROP TABLE protected_tables, events, name_references;"
        "ALTER TABLE loads DROP is_deferral, DROP snapshot, DROP error, DROP redacted_error, DROP is_blocked, DROP "
        "attempted_at;"
        "ALTER TABLE objects DROP load, DROP was_live, DROP stale_since; ALTER TABLE load_members DROP rows_read;"
        "ALTER TABLE backlog DROP operation_count, DROP writer_transaction; UPDATE format SET version = 1;"
        "UPDATE tasks SET record = (record::jsonb - 'has_protected_tables')::text",
        database);
  }
};

}  // namespace

TEST_CASE_METHOD(replacing_task, "after cutover and reset, overwriting a table needs --yes", "[servers][protection]") {
  cut_over();
  run_command_checked("reset --yes");
  for (const char* command : {"sync --until-caught-up", "migrate", "apply", "check"}) check_needs_yes(command);
  CHECK_THAT(run_command_checked("plan"), ContainsSubstring("acc.public.t was cut over by task acc"));
  for (const char* settings : {"existing_rows: keep", "name: other\nexisting_rows: replace", "phases: [incremental]"}) {
    CAPTURE(settings);
    define(settings);
    check_needs_yes("sync --until-caught-up");
  }
  REQUIRE(read_target_ids() == "1; 2");
  CHECK(get_state() == "not_started");

  define("existing_rows: replace");
  CHECK_THAT(run_command("sync --until-caught-up --yes").err, ContainsSubstring("confirmed by --yes"));
  CHECK(read_target_ids() == "1");
  run_command_checked("reset --yes");
  CHECK_FALSE(has_state_schema());
}

TEST_CASE_METHOD(replacing_task, "protection follows a renamed table, and not a recreated one",
                 "[servers][protection]") {
  cut_over();
  run_on_target("ALTER TABLE t RENAME TO renamed; CREATE TABLE t AS SELECT 9 id");
  run_command_checked("reset --yes");
  run_command_checked("sync --until-caught-up");
  CHECK(read_target_ids() == "1");

  run_on_source("CREATE TABLE u(id INT PRIMARY KEY); INSERT INTO u VALUES (7)");
  define("existing_rows: replace\ninclude: [acc.t, acc.u=public.renamed]");
  check_needs_yes("apply", "public.renamed was cut over");
  check_needs_yes("sync --until-caught-up", "public.renamed was cut over");
  REQUIRE(read_target_ids("renamed") == "1; 2");
  run_command_checked("apply --yes");
  run_command_checked("sync --until-caught-up");
  CHECK(read_target_ids("renamed") == "7");
}

TEST_CASE_METHOD(replacing_task, "a table that the source creates later does not replace a cut-over table",
                 "[servers][protection]") {
  cut_over();
  run_command_checked("reset --yes");
  run_on_source("RENAME TABLE t TO u");
  run_command_checked("sync --until-caught-up");
  run_on_source(GENERATE("CREATE TABLE t(id INT PRIMARY KEY)", "RENAME TABLE u TO t"));
  const process_result result = run_command("sync --until-caught-up");
  CHECK(result.status != 0);
  CHECK_THAT(result.err, ContainsSubstring("public.t was cut over"));
  CHECK(read_target_ids() == "1; 2");
}

TEST_CASE_METHOD(replacing_task, "reset --drop needs --yes for cut-over tables", "[servers][protection]") {
  cut_over();
  if (GENERATE(false, true)) convert_state_to_format_1();
  check_needs_yes("reset --drop");
  CHECK(read_target_ids() == "1; 2");
  run_command_checked("reset --drop --yes");
  CHECK(list_target_tables(*this).empty());
  CHECK_FALSE(has_state_schema());
}

TEST_CASE_METHOD(replacing_task, "reset protects the tables in all databases of a task that format 1 cut over",
                 "[servers][protection]") {
  run_on_source("CREATE TABLE acc2.u(id INT PRIMARY KEY)");
  define("existing_rows: replace\ninclude: [acc.*, acc2.*=acc2.public.*]");
  cut_over();
  convert_state_to_format_1();
  convert_state_to_format_1("acc2");
  run_command_checked("reset --yes");
  check_needs_yes("sync --until-caught-up", "acc.public.t was cut over");
  check_needs_yes("sync --until-caught-up", "acc2.public.u was cut over");
  CHECK(read_target_ids() == "1; 2");
}

TEST_CASE_METHOD(replacing_task, "a migrated table is protected once the application has written to it",
                 "[servers][protection]") {
  for (int i = 0; i < 2; ++i) {
    run_command_checked("migrate");
    run_command_checked("reset --yes");
  }
  run_on_target("INSERT INTO t VALUES (2)");
  check_needs_yes("migrate", "since task acc migrated it");
  REQUIRE(read_target_ids() == "1; 2");
  SECTION("--yes overwrites it") {
    run_command_checked("migrate --yes");
    CHECK(read_target_ids() == "1");
  }
  SECTION("incremental replication continues the migration") {
    define("phases: [incremental]");
    run_command_checked("sync --until-caught-up");
    run_on_source("INSERT INTO t VALUES (3)");
    run_command_checked("sync --until-caught-up");
    CHECK(read_target_ids() == "1; 2; 3");
  }
}

TEST_CASE_METHOD(replacing_task, "the tables of a schema-only migration are not protected", "[servers][protection]") {
  define("phases: [schema]");
  run_command_checked("migrate");
  run_command_checked("reset --yes");
  CHECK_FALSE(has_state_schema());
  define("phases: [copy]");
  run_command_checked("migrate");
  CHECK(read_target_ids() == "1");
}

TEST_CASE_METHOD(replacing_task, "the Kubernetes container stays idle after a cutover instead of restarting",
                 "[servers][protection]") {
  const YAML::Node container = YAML::LoadAllFromFile(PENSTOCK_ROOT "/packaging/kubernetes.yaml")
                                   .at(1)["spec"]["template"]["spec"]["containers"][0];
  auto command = container["command"].as<string_list>();
  for (const std::string& argument : container["args"].as<string_list>())
    command.push_back(argument.ends_with("task.yaml") ? (directory.path / "task.yaml").string() : argument);
  CHECK_THAT(join(command, " "), !ContainsSubstring("--yes"));
  std::filesystem::create_symlink(std::filesystem::absolute(build_command("sync").at(0)), directory.path / "penstock");
  const string_list environment{fmt::format("PATH={}:{}", directory.path.string(), get_environment_variable("PATH"))};
  const auto wait_until_idle = [&](int exit_status) {
    const std::string message = fmt::format("exited with status {}; idling", exit_status);
    wait_until(message, [&] { return runner.value().read_log().contains(message); });
    CHECK_FALSE(runner.value().has_exited());
    stop();
  };

  runner.emplace(command, environment);
  wait();
  stop();
  wait_until("SIGTERM has stopped the runner", [&] { return get_state() == "stopped"; });
  runner.emplace(command, environment);
  wait_until("the runner is active", [&] { return get_state() == "running"; });
  run_command_checked("cutover --yes");
  wait_until_idle(0);
  run_on_target("INSERT INTO t VALUES (2)");
  run_command_checked("reset --yes");
  runner.emplace(command, environment);
  wait_until_idle(3);
  CHECK(read_target_ids() == "1; 2");
}

}  // namespace penstock::testing
