#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {

TEST_CASE_METHOD(task, "a change by pt-online-schema-change counts as an ALTER", "[servers][ddl]") {
  if (process({"sh", "-c", "command -v pt-online-schema-change"}).wait().status != 0)
    SKIP("percona-toolkit is not on PATH");
  workload::create_tables(*this, 5000);
  start();
  wait();
  workload application(*this, 5000);
  const mysql::endpoint server = mysql::endpoint::parse(source);
  const process_result tool =
      process({"pt-online-schema-change", "--no-version-check", "--execute", "--recursion-method=none", "--alter",
               "ADD z INT NOT NULL DEFAULT 3, DROP padding",
               fmt::format("h={},P={},u={},p={},D=acc,t=accounts", server.host, server.port, server.user,
                           server.password.value_or(""))})
          .wait();
  INFO(tool.out << tool.err);
  REQUIRE(tool.status == 0);
  application.wait_for_commits(50);
  application.stop();
  wait();
  require_tables_equal();
  CHECK(find_model_difference() == "");
  CHECK(run_json_command("status").at("objects").at(0).at("loads") == 1);
}

}  // namespace penstock::testing
