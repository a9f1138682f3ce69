// Random DDL and DML on a real server. After each step, the tracked definitions must equal the server's, and the
// target must equal the result of a fresh migration.
#include "tests/integration/ddl_generator.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {

TEST_CASE_METHOD(task, "after random DDL, definitions match the source and the target matches a fresh migration",
                 "[servers][ddl]") {
  const temporary_directory second_directory;
  // Only finalization adds case-insensitive indexes, and the running task is not finalized.
  const std::string fresh_task = second_directory.write(
      "fresh.yaml",
      fmt::format("source: {}\ntarget: {}/acc2\nphases: [schema]\ncollation: binary\n", source_url, target));
  start();
  wait();
  const auto session = connect_source();
  ddl_generator generator;
  for (int step = 0; step < random_generator::scale_iterations(50); ++step) {
    std::string script;
    do {
      script = fmt::format("SET sql_mode = '{}'", generator.generate_sql_mode());
    } while (!try_statement(*session, script));
    for (int accepted_count = 0; accepted_count < 2;) {
      const std::string sql = generator.generate_ddl();
      if (!try_statement(*session, sql)) continue;
      ++accepted_count;
      script += ";\n" + sql;
      for (int i = 0; i < 5; ++i) try_statement(*session, generator.generate_dml());
    }
    CAPTURE(step, script);
    wait();
    REQUIRE(find_model_difference() == "");
    require_tables_equal();
    REQUIRE(process({PENSTOCK_PROGRAM, "migrate", fresh_task}).wait().status == 0);
    REQUIRE(list_target_definitions(*this, "acc") == list_target_definitions(*this, "acc2"));
    REQUIRE(process({PENSTOCK_PROGRAM, "reset", fresh_task, "--drop", "--yes"}).wait().status == 0);
  }
}

}  // namespace penstock::testing
