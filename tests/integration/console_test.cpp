#include <re2/re2.h>
#include <unistd.h>

#include "tests/support/http_client.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

struct console_task : task {
  void define_with_console(std::string_view lines) { define(fmt::format("listen: 127.0.0.1:{}\n{}", port, lines)); }

  [[nodiscard]] int get_http_status(const http_request& request) const {
    return send_http_request(port, request).status;
  }

  // Returns the first body of /state that contains `text`.
  [[nodiscard]] std::string wait_for_page_data(const std::string& text) const {
    std::string body;
    wait_until("/state contains " + text, [&] {
      body = send_http_request(port, {"/state"}).body;
      return body.contains(text);
    });
    return body;
  }

  const int port = find_free_port();
};

}  // namespace

TEST_CASE_METHOD(console_task, "the console serves metrics and health, and rejects other Host headers",
                 "[servers][console]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
  define_with_console("");
  start();
  wait();
  run_on_source("DELETE FROM t WHERE id = 1");
  wait();
  const std::string metrics = send_http_request(port, {"/metrics"}).body;
  CHECK_THAT(metrics,
             ContainsSubstring(R"(penstock_rows_total{task="acc",phase="copy",operation="insert"} 2)") &&
                 ContainsSubstring(R"(penstock_rows_total{task="acc",phase="incremental",operation="delete"} 1)"));
  for (const std::string& line : split(trim(metrics), '\n')) {
    CAPTURE(line);
    CHECK(
        RE2::FullMatch(line, R"(# (HELP|TYPE) penstock_\w+ .+|penstock_\w+\{\w+="[^"]*"(,\w+="[^"]*")*\} [\d.e+-]+)"));
  }
  CHECK(get_http_status({"/healthz"}) == 200);
  CHECK(get_http_status({"/state", {{"Host", "elsewhere.example"}}}) == 403);
  CHECK(get_http_status({.path = "/state", .method = "POST"}) == 404);
  CHECK_THAT(run_command("sync").err, ContainsSubstring("cannot listen"));
  stop();
}

TEST_CASE_METHOD(console_task, "listen_token is required on every path except /healthz", "[servers][console]") {
  define(fmt::format("listen: {}\nlisten_token: sesame", port));
  start();
  wait();
  for (const std::string path : {"/", "/state", "/metrics"}) {
    CHECK(get_http_status({path}) == 401);
    CHECK(get_http_status({path, {{"Authorization", "Bearer sesam"}}}) == 401);
    CHECK(get_http_status({path, {{"Authorization", "Bearer sesame"}}}) == 200);
  }
  CHECK(get_http_status({"/healthz"}) == 200);
}

TEST_CASE_METHOD(console_task, "the console omits row data from the reason of a failed modification",
                 "[servers][console]") {
  run_on_source(
      "CREATE TABLE a(id INT); CREATE TABLE b(id VARCHAR(30) PRIMARY KEY, flag INT, code VARCHAR(30));"
      "INSERT INTO b VALUES ('x; hunter2), has', 5, 'x; hunter2')");
  define_with_console("include: [acc.a]");
  start();
  wait();
  SECTION("an unrepresentable value") { define_with_console("objects: {acc.b: {columns: {flag: {type: boolean}}}}"); }
  SECTION("a server error") {
    run_on_target("CREATE TABLE b(id text PRIMARY KEY, flag int CHECK (flag < 5), code text)");
    define_with_console("");
  }
  SECTION("a failed cast") { define_with_console("objects: {acc.b: {columns: {code: {type: cidr}}}}"); }
  run_command_checked("apply --yes");
  CHECK_THAT(run_command("wait --timeout 60").err, ContainsSubstring("hunter2"));
  const auto page_data = boost::json::parse(wait_for_page_data(R"("status":"failed")"));
  CHECK_THAT(std::string(page_data.at("history").at(0).at("reason").as_string()), ContainsSubstring("acc.b"));
  CHECK_THAT(serialize(page_data), !ContainsSubstring("hunter2"));
  CHECK_THAT(run_command_checked("history"), ContainsSubstring("hunter2"));
}

TEST_CASE_METHOD(console_task, "the console omits row data from the error that is being retried",
                 "[servers][console]") {
  run_on_source("CREATE TABLE t(id VARCHAR(30) PRIMARY KEY)");
  define_with_console("");
  start();
  wait();
  run_on_target(
      "CREATE FUNCTION reject() RETURNS trigger LANGUAGE plpgsql AS "
      "'BEGIN RAISE serialization_failure USING DETAIL = NEW.id; END';"
      "CREATE TRIGGER reject BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION reject()");
  run_on_source("INSERT INTO t VALUES ('x; hunter2')");
  CHECK_THAT(wait_for_page_data(R"("error":")"), ContainsSubstring("40001") && !ContainsSubstring("hunter2"));
  CHECK_THAT(runner.value().read_log(), ContainsSubstring("hunter2"));
}

TEST_CASE_METHOD(console_task, "the console omits the error texts that format 1 stored", "[servers][console]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  define_with_console("");
  start();
  wait();
  define_with_console("workers: 2");
  run_command_checked("apply --yes");
  run_command_checked("verify");
  run_on_target(
      R"(UPDATE _penstock.tasks SET record = (record::jsonb - 'redacted_error' || '{"error": "hunter2"}')::text;)"
      R"(UPDATE _penstock.modifications )"
      R"(SET record = (record::jsonb - 'redacted_reason' || '{"reason": "hunter2"}')::text;)"
      R"(UPDATE _penstock.reports SET body = jsonb_set(body::jsonb - 'is_redacted', '{objects,0,note}', '"hunter2"') )"
      "WHERE kind = 'verification'");
  CHECK_THAT(wait_for_page_data("penstock status prints it"),
             ContainsSubstring("penstock history prints it") && !ContainsSubstring("hunter2"));
  CHECK(run_json_command("status").at("error") == "hunter2");
}

TEST_CASE_METHOD(console_task, "the console omits sample keys and server errors from the verification",
                 "[servers][console]") {
  run_on_source(
      "CREATE TABLE t(id VARCHAR(30) PRIMARY KEY); INSERT INTO t VALUES ('hunter2'); CREATE VIEW v AS SELECT id FROM "
      "t");
  define_with_console("");
  start();
  wait();
  run_on_target("UPDATE t SET id = 'hunter2b'; CREATE OR REPLACE VIEW v AS SELECT id::int::varchar(30) id FROM t");
  const auto report = boost::json::parse(run_command("verify --json").out);
  CHECK_THAT(serialize(report.at("objects").at(0).at("samples")), ContainsSubstring("hunter2"));
  CHECK_THAT(serialize(report.at("objects").at(1).at("note")), ContainsSubstring("hunter2"));
  CHECK_THAT(wait_for_page_data(R"("missing":1)"), !ContainsSubstring("hunter2"));
}

TEST_CASE_METHOD(console_task, "the console page escapes a table name that contains HTML", "[servers][console]") {
  if (process({"sh", "-c", "command -v chromium"}).wait().status != 0) SKIP("chromium is not on PATH");
  run_on_source("CREATE TABLE `<img src=x onerror=alert(1)>`(id INT)");
  define_with_console("");
  start();
  wait();
  string_list browser_command = split(
      "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
      "--disable-component-update --disable-sync --virtual-time-budget=1500 --dump-dom",
      ' ');
  if (geteuid() == 0) browser_command.emplace_back("--no-sandbox");
  browser_command.insert(browser_command.end(), {"--user-data-dir=" + (directory.path / "browser").string(),
                                                 fmt::format("http://127.0.0.1:{}/", port)});
  CHECK_THAT(process(browser_command).wait().out, ContainsSubstring("acc.&lt;img src=x onerror=alert(1)&gt;</td>") &&
                                                      ContainsSubstring(">running</span>") &&
                                                      !ContainsSubstring("<img"));
}

TEST_CASE_METHOD(task, "--log-format json writes one JSON object per line", "[servers][console]") {
  run_on_source("CREATE TABLE `Quote\"d`(id INT)");
  const process_result result = run_command("migrate --log-format json");
  CHECK(result.status == 0);
  for (const std::string& line : split(trim(result.err), '\n'))
    CHECK(boost::json::parse(line).at("message").is_string());
}

}  // namespace penstock::testing
