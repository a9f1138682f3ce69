#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

template <class error_type>
error_type capture_error(const std::function<void()>& operation) {
  try {
    operation();
  } catch (const error_type& error) {
    return error;
  }
  throw std::runtime_error("the operation succeeded");
}

}  // namespace

TEST_CASE_METHOD(task, "a PostgreSQL error names its SQLSTATE and has row values only in row_data",
                 "[servers][errors]") {
  run_on_target(
      "CREATE TABLE t(s text PRIMARY KEY CHECK (s <> 'secret check')); INSERT INTO t VALUES ('secret key');"
      "CREATE FUNCTION raise_error(code text) RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE 'secret' USING errcode = "
      "code; END$$");
  const auto session = connect_target();
  for (const auto& [sql, sqlstate] :
       std::map<std::string, std::string>{{"INSERT INTO t VALUES ('secret key')", "23505"},
                                          {"INSERT INTO t VALUES ('secret check')", "23514"},
                                          {"SELECT E'secret\\nsecret'::text::int", "22P02"},
                                          {"SELECT raise_error('P0001')", "P0001"},
                                          {"SELECT raise_error('42501')", "42501"}}) {
    for (const bool is_pipelined : {false, true}) {
      CAPTURE(sql, is_pipelined);
      const auto error = capture_error<postgres::server_error>([&] {
        if (is_pipelined) session->execute({sql});
        session->query(sql);
      });
      CHECK(error.sqlstate == sqlstate);
      CHECK_THAT(error.info.to_redacted_text(), ContainsSubstring(sqlstate) && !ContainsSubstring("secret"));
      CHECK_THAT(error.info.row_data, ContainsSubstring("secret"));
    }
  }
  CHECK(capture_error<postgres::server_error>([&] { session->query("SELECT 'secret' FROM absent"); }).info.to_text() ==
        R"(the target returned SQLSTATE 42P01: relation "absent" does not exist)");
}

TEST_CASE_METHOD(task, "a MySQL error names its code and has row values only in row_data", "[servers][errors]") {
  run_on_source("CREATE TABLE t(s VARCHAR(20) PRIMARY KEY, n INT); INSERT INTO t VALUES ('secret', 1)");
  const auto session = connect_source();
  const auto missing_table = capture_error<mysql::server_error>([&] { session->query("SELECT * FROM absent"); });
  if (missing_table.info.message.ends_with("Unknown error 1146")) SKIP("this server build has no error message file");
  CHECK(missing_table.info.message == "the source returned error 1146: Table 'acc.absent' doesn't exist");
  for (const auto& [sql, code] : std::map<std::string, unsigned>{{"INSERT INTO t VALUES ('secret', 2)", 1062},
                                                                 {"INSERT INTO t VALUES ('a', 'secret')", 1366},
                                                                 {"SELECT FROM 'secret'", 1064}}) {
    CAPTURE(sql);
    const auto error = capture_error<mysql::server_error>([&] { session->query(sql); });
    CHECK(error.code == code);
    CHECK(error.info.to_redacted_text() == fmt::format("the source returned error {}", code));
    CHECK_THAT(error.info.row_data, ContainsSubstring("secret"));
  }
}

}  // namespace penstock::testing
