// State that a release has stored must resume in this version. tests/fixtures/state_v1/record wrote the dump.
#include "runner/config/task_file.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

std::string read_fixture(const std::string& name) {
  return read_file(PENSTOCK_ROOT "/tests/fixtures/state_v1/" + name);
}

// Repeats the fixture's source history, restores its target, and moves the stored binlog coordinates to this source.
void restore_fixture(task& test_task) {
  const auto source = test_task.connect_source();
  const mysql::server_info server = test_task.get_server_info();
  run_script(*source, "ALTER DATABASE acc COLLATE utf8mb4_general_ci; FLUSH BINARY LOGS");
  test_task.run_on_source(read_fixture("1-initial.sql") + read_fixture("2-during-load.sql"));
  const position prepared = mysql::read_binlog_end_with_gtids(*source, server);
  test_task.run_on_source(read_fixture("3-prepared.sql"));
  const position checkpoint = mysql::read_binlog_end_with_gtids(*source, server);

  test_task.run_on_target(read_fixture("target.sql"));
  const auto target = test_task.connect_target();
  boost::json::value details = boost::json::parse(target->query_value("SELECT details FROM _penstock.positions"));
  details.at("server") = server.identity;
  details.at("file_unix_seconds") = 0;
  details.at("prepared").at(0).at("file") = prepared.file;
  details.at("prepared").at(0).at("offset") = prepared.offset;
  target->query("UPDATE _penstock.positions SET file = $1, file_offset = $2, gtids = $3, details = $4",
                {checkpoint.file, std::to_string(checkpoint.offset), checkpoint.gtids.to_text(), serialize(details)});
}

}  // namespace

TEST_CASE_METHOD(task, "format 1 state with a load, a backlog and a prepared XA transaction resumes without a reload",
                 "[servers][upgrade]") {
  restore_fixture(*this);
  REQUIRE(run_on_target("SELECT version FROM _penstock.format") == "1");
  REQUIRE(run_on_target("SELECT count(*) > 0 FROM _penstock.backlog") == "t");
  define(read_fixture("settings.yaml") + "limits: {rows_per_second: 2}");
  CHECK(run_json_command("status").at("altered_values") == 1);

  run_on_source("XA COMMIT 'pending'; DELETE FROM customers WHERE id = 2; ALTER TABLE orders ADD weight INT DEFAULT 1");
  run_command_checked("sync --until-caught-up");

  CHECK(run_on_target("SELECT version FROM _penstock.format") == "2");
  CHECK(find_query_difference(*this, "SELECT * FROM events", "public.events") == "");
  CHECK(run_on_target("SELECT * FROM transfers ORDER BY 1") == "1|a; 1|a; 2|xa");
  CHECK(run_on_target("SELECT id, login, tier, born, active FROM customers") == "1|a@example.org|gold|-infinity|t");
  CHECK(run_on_target("SELECT id FROM orders ORDER BY 1") == "1; 2");
  CHECK(run_on_target("SELECT id FROM large_orders") == "2");
  const boost::json::value status = run_json_command("status");
  CHECK(status.at("drift") == 0);
  CHECK(status.at("altered_values") == 1);
  for (const auto& table : status.at("objects").as_array()) CHECK(table.at("loads") == 1);
  CHECK_THAT(run_command_checked("history"), ContainsSubstring("successful"));
  CHECK_THAT(run_command_checked("verify"), ContainsSubstring("No difference"));
  run_command_checked("cutover --yes");
  CHECK(run_on_target("INSERT INTO customers(login) VALUES ('c@example.org') RETURNING id") == "3");
}

}  // namespace penstock::testing
