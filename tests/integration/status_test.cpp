// `status`, `tasks` and /metrics report what readers of the target can see, and why.
#include "tests/support/http_client.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

struct monitored_task : task {
  monitored_task() { run_on_source("CREATE TABLE a(id INT PRIMARY KEY); CREATE TABLE b(id INT PRIMARY KEY)"); }

  // Makes the next load of `b` last until the rate limit is removed.
  void fill_table_b() const {
    run_on_source(build_numbers_table_sql(5000) + "; INSERT INTO b SELECT n FROM acc2.numbers");
  }

  [[nodiscard]] boost::json::value get_object(std::size_t index) const {
    return run_json_command("status").at("objects").at(index);
  }
  [[nodiscard]] std::string get_metrics() const { return send_http_request(port, {"/metrics"}).body; }

  [[nodiscard]] double get_lag_metric() const {
    const std::string metrics = get_metrics();
    const std::string name = R"(penstock_lag_seconds{task="acc"} )";
    REQUIRE(metrics.contains(name));
    return std::stod(metrics.substr(metrics.find(name) + name.size()));
  }

  const int port = find_free_port();
};

}  // namespace

TEST_CASE_METHOD(monitored_task, "a reloading table lags once it lacks a committed row", "[servers][status]") {
  fill_table_b();
  start();
  wait();
  define("limits: {rows_per_second: 20}");
  run_command_checked("apply --yes");
  wait();
  run_command_checked("reload acc.b");
  wait_until("b is copying", [&] { return get_object(1).at("state") == "copying"; });
  CHECK(run_on_target("SELECT count(stale_since) FROM _penstock.objects") == "0");
  run_on_source("INSERT INTO b VALUES (0)");
  wait_until("b lags, and a does not", [&] {
    const auto status = run_json_command("status");
    const double table_lag_seconds = status.at("objects").at(1).at("lag_seconds").to_number<double>();
    CHECK(status.at("lag_seconds").to_number<double>() >= table_lag_seconds);
    return table_lag_seconds > status.at("objects").at(0).at("lag_seconds").to_number<double>() + 2;
  });
  CHECK_THAT(run_command("status --check --max-lag 1").err, ContainsSubstring("its lag exceeds 1 s"));
  define("");
  run_command_checked("apply --yes");
  wait();
  CHECK(get_object(1).at("lag_seconds") == get_object(0).at("lag_seconds"));
  CHECK(run_command("status --check").status == 0);
}

TEST_CASE_METHOD(monitored_task, "a load reports its rows before its first chunk commits", "[servers][status]") {
  fill_table_b();
  define("limits: {rows_per_second: 100}");
  start();
  wait_until("the tables are stored", [&] { return !run_json_command("status").at("objects").as_array().empty(); });
  wait_until("b has copied rows", [&] { return get_object(1).at("rows_copied") != 0; });
  CHECK(run_on_target("SELECT count(*) FROM b") == "0");
  CHECK(get_object(1).at("lag_seconds").is_null());
}

TEST_CASE_METHOD(monitored_task, "a paused filter change is not reported as merging", "[servers][status]") {
  fill_table_b();
  start();
  wait();
  define("limits: {rows_per_second: 20}\nobjects: {acc.b: {where: id > 1}}");
  run_command_checked("apply --yes");
  wait_until("b is copying", [&] { return get_object(1).at("state") == "copying"; });
  run_command_checked("pause");
  CHECK(run_json_command("history").at(0).at("status") == "running");
  CHECK_THAT(run_command("wait --timeout 3").err, ContainsSubstring("waiting: the task is paused"));
  CHECK(run_json_command("history").at(0).at("status") == "running");
  CHECK_THAT(run_command("cutover --yes").err, ContainsSubstring("paused"));
  CHECK_THAT(run_command("status --check").err, ContainsSubstring("the task is paused"));
}

TEST_CASE_METHOD(monitored_task, "a retrying runner is reported with its cause", "[servers][status]") {
  proxy source_proxy(source);
  source_url = source_proxy.url + "/acc";
  define("");
  start();
  wait();
  std::string cause;
  SECTION("the source is unreachable") {
    cause = "cannot connect";
    source_proxy.redirect(fmt::format("mysql://root@127.0.0.1:{}", port));
    source_proxy.drop_connections();
  }
  SECTION("the target is read-only") {
    cause = "read-only";
    run_on_target("ALTER DATABASE acc SET default_transaction_read_only = on", "postgres");
    run_on_target("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'acc'", "postgres");
  }
  wait_until("the task is retrying", [&] {
    const auto status = run_json_command("status");
    return status.at("state") == "retrying" && status.at("error").as_string().subview().contains(cause);
  });
  source_proxy.redirect(source);
  run_on_target("ALTER DATABASE acc RESET default_transaction_read_only", "postgres");
  wait_until("the task is running", [&] { return get_state() == "running"; });
  stop();
  wait_until("the task is stopped", [&] { return get_state() == "stopped"; });
  CHECK(run_command("status --check").status == 1);
}

TEST_CASE_METHOD(monitored_task, "the lag metric grows while the target is unreachable", "[servers][status]") {
  proxy target_proxy(target);
  target_url = target_proxy.url + "/acc";
  define(fmt::format("listen: 127.0.0.1:{}", port));
  start();
  wait();
  const double initial_lag_seconds = get_lag_metric();
  target_proxy.redirect(fmt::format("postgres://postgres@127.0.0.1:{}", find_free_port()));
  target_proxy.drop_connections();
  wait_until("the target is down", [&] { return get_metrics().contains(R"(penstock_target_up{task="acc"} 0)"); });
  wait_until("the lag has grown", [&] { return get_lag_metric() > initial_lag_seconds + 2; });
}

TEST_CASE_METHOD(monitored_task, "events list DDL, reloads and errors, and the console omits their row data",
                 "[servers][status]") {
  define(fmt::format("listen: 127.0.0.1:{}", port));
  start();
  wait();
  run_on_source("ALTER TABLE a ADD note TEXT COMMENT 'mysql://user:sesame@host/db'");
  wait();
  run_command_checked("reload acc.b");
  wait();
  run_on_target("ALTER TABLE a ADD CONSTRAINT short_note CHECK (length(note) < 3)");
  run_on_source("INSERT INTO a VALUES (1, 'confidential')");
  wait_until("there are three events", [&] { return run_json_command("status").at("events").as_array().size() == 3; });
  const auto status = run_json_command("status");
  const auto& events = status.at("events").as_array();
  CHECK(events[0].at("kind") == "ddl");
  CHECK(events[0].at("text") == "ALTER TABLE a ADD note TEXT COMMENT '***'");
  CHECK(events[1].at("object") == "acc.b");
  CHECK(events[1].at("text") == "acc.b will be reloaded: a reload was requested");
  CHECK(events[2].at("kind") == "error");
  CHECK(status.at("objects").at(0).at("state") == "blocked");
  CHECK(status.at("objects").at(0).at("error").as_string().subview().contains("short_note"));
  CHECK(status.at("objects").at(1).at("error").is_null());
  CHECK_THAT(run_command("status --check").err, ContainsSubstring("1 of its tables is blocked"));
  CHECK_THAT(runner.value().read_log(), ContainsSubstring("ALTER TABLE a ADD note") && !ContainsSubstring("sesame"));
  wait_until("the metric counts it",
             [&] { return get_metrics().contains(R"(penstock_blocked_tables{task="acc"} 1)"); });
  CHECK_THAT(send_http_request(port, {"/state"}).body,
             ContainsSubstring("SQLSTATE 23514") && !ContainsSubstring("confidential"));

  for (const std::string& url : {target_url, target}) {
    const auto tasks = boost::json::parse(process({build_command("status").at(0), "tasks", url, "--json"}).wait().out);
    const auto is_this_task = [](const boost::json::value& listed) {
      return listed.at("task") == "acc" && listed.at("blocked_tables") == 1;
    };
    CHECK(std::ranges::count_if(tasks.as_array(), is_this_task) == 1);
  }
}

TEST_CASE_METHOD(monitored_task, "only the latest events are kept", "[servers][status]") {
  run_command_checked("sync --until-caught-up");
  run_on_target(
      "INSERT INTO _penstock.events (task, kind, object, text, redacted_text) SELECT 'acc', 'ddl', '', '', '' FROM "
      "generate_series(1, 1939)");
  run_on_source("ALTER TABLE a ADD note TEXT");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT count(*) FROM _penstock.events") == "1001");
  const auto events = run_json_command("status").at("events").as_array();
  CHECK(events.size() == 1000);
  CHECK(events.back().at("text") == "ALTER TABLE a ADD note TEXT");
}

}  // namespace penstock::testing
