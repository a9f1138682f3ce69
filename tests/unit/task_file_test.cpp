#include "runner/config/task_file.hpp"

#include <boost/json.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "runner/config/object_list.hpp"
#include "runner/config/task_text.hpp"
#include "tests/support/process.hpp"

namespace penstock::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

task_spec parse_settings(const std::string& lines) {
  return parse_task_file("source: mysql://a@h/shop\ntarget: postgres://a@h/shop\n" + lines, "t.yaml").spec;
}

std::string import_csv(std::string_view csv) { return format_settings(read_object_list(csv, "o.csv"), {}); }

process_result run_program(string_list arguments, string_list environment = {}) {
  arguments.insert(arguments.begin(), get_environment_variable("PENSTOCK_TEST_PROGRAM", PENSTOCK_PROGRAM));
  return process(std::move(arguments), std::move(environment)).wait();
}

}  // namespace

TEST_CASE("a task file error names its line and cause", "[unit]") {
  for (const auto& [lines, message] : std::vector<std::pair<std::string, std::string>>{
           {"\ninculde: [a.b]", "line 4: unknown key inculde; did you mean include?"},
           {"objects:\n  a.b:\n    wher: 1", "line 5: unknown key wher; did you mean where?"},
           {"workers: many", "line 3: workers must be an integer"},
           {"include:\n  - a.b\n  - a.[b", "line 5: invalid rule"},
           {"include: |\n  a.b\n  c", "line 5: a rule must be database.table"},
           {"include: [*.*]", "quote text"},
           {"name: ${PENSTOCK_NOT_SET}", "line 3: the variable PENSTOCK_NOT_SET is not set"},
           {"collation: citext", "line 3: collation: citext is not supported"},
           {"dml: [insert, upsert]", "must be one of insert, update, delete, not upsert"},
           {"names: lower\nNames: preserve", "line 4: duplicate key Names"},
           {"types: {int: \"text; DROP TABLE t\"}", "line 3"},
           {"objects: {a.b: {where: [1]}}", "where must be a single value"},
           {"start: now-ish\nphases: [incremental]", "line 3: start must be"},
           {"listen: 0.0.0.0:9480", "requires a token"},
           {"x: " + std::string(100'000, '['), "t.yaml, line"},
       }) {
    CHECK_THROWS_WITH(parse_settings(lines), ContainsSubstring(message));
  }
}

TEST_CASE("formatted settings parse to equal settings", "[unit]") {
  const task_spec spec = parse_settings(R"yaml(
include: ["*.a", "b.`c.d`=e.*"]
exclude: "b.x"
mapping: concat('s.', SOURCE_OBJECT)
DML: Insert, update
ddl: []
types: {"TINYINT(1)": boolean}
objects:
  b: {dml: [delete], collation: binary}
  b.t?: {where: "s = '$${x}' # no", columns: {A: {drop: yes}, b: {name: "null", type: "numeric(9,2)"}, c: {collation: unique}}}
phases: [incremental]
start: 2025-01-31 18:00:00
names: lower
shard_column: none
existing_rows: keep
zero_dates: set_null
unfit_values: stop
workers: 3
limits: {rows_per_second: 10_000})yaml");
  const task_spec reparsed = parse_settings(format_settings(spec.definition, spec.tuning));
  CHECK(reparsed.definition == spec.definition);
  CHECK(reparsed.tuning == spec.tuning);
  CHECK(spec.tuning.rows_per_second == 10'000);
  CHECK(spec.definition.objects.at(1).where == "s = '${x}' # no");
}

TEST_CASE("the init template parses, also with its examples uncommented", "[unit]") {
  std::string text = format_task_template("mysql://me@db1/shop", "postgres://me@db2/shop");
  CHECK(parse_task_file(text, "t.yaml").spec.definition == parse_settings("").definition);
  text = join(split(text.substr(text.find("# include")), '\n'), "\n",
              [](const std::string& line) { return line.substr(std::min<std::size_t>(line.size(), 2)); });
  CHECK(parse_settings(text).definition.objects.size() == 1);
}

TEST_CASE("a task file may use CR or CRLF line endings", "[unit]") {
  CHECK(parse_settings("# comment\rinclude:\r  - a.b\r\n  - a.c\r").definition.include == string_list{"a.b", "a.c"});
}

TEST_CASE("the parser accepts every key of the JSON Schema", "[unit]") {
  const auto schema = boost::json::parse(get_task_json_schema());
  for (const auto& [key, definition] : schema.at("properties").as_object()) {
    if (key != "source" && key != "target") CHECK_NOTHROW(parse_settings(std::string(key) + ':'));
  }
}

TEST_CASE("import gives the same result for different spreadsheet export formats", "[unit]") {
  const std::string expected = import_csv(
      "source_database,source_table,target_schema,target_table,columns,where\nshop,orders,sales,,id;amt=amount,\"s IN "
      "('a','b')\"\nshop,items,,,,\n");
  CHECK(import_csv("\xEF\xBB\xBFObjects to move;;\r\n\r\nSource Database;SOURCE_TABLE;where;columns;target_schema\r\n "
                   "shop ;\"orders\";s IN ('a','b');\"id; amt = amount\";sales\r\n;;;;\r\nshop;items") == expected);
  const task_definition task = parse_settings(expected).definition;
  CHECK(task.include == string_list{"shop.orders=sales.*", "shop.items"});
  CHECK(task.objects.at(0).columns == column_rules{{"*", {.drop = true}}, {"amt", {.name = "amount"}}, {"id", {}}});
  CHECK_THROWS_WITH(import_csv("source_database,source_table,where\na,b,\"1 +\n\"\na,c,x IN (1,2)\n,d"),
                    ContainsSubstring("line 2") && ContainsSubstring("line 4") && ContainsSubstring("line 5"));
}

TEST_CASE("invalid usage exits with status 2 and suggests a correction", "[unit]") {
  for (const auto& [line, message] :
       std::vector<std::pair<std::string, std::string>>{{"synk t.yaml", "did you mean sync?"},
                                                        {"wait t.yaml --timout 3", "did you mean --timeout?"},
                                                        {"migrate", "usage: penstock migrate TASK"},
                                                        {"status missing.yaml", "cannot read missing.yaml"}}) {
    const process_result result = run_program(split(line, ' '));
    CHECK(result.status == 2);
    CHECK_THAT(result.err, ContainsSubstring(message));
  }
}

TEST_CASE("import ignores an unknown column unless its heading resembles a known one", "[unit]") {
  const auto import_with = [](const std::string& heading) {
    return import_csv(fmt::format("source_database,{},source_table\nshop,x,orders\n,only a remark,\n", heading));
  };
  for (const char* heading : {"Remarks", "Owner", "Rows", "Table size (MB)", "Column count", "#", "备注"}) {
    CHECK(import_with(heading) == "include:\n  - shop.orders\n");
  }
  for (const char* heading : {"wehre", "Where (optional)", "Row filter", "Condition", "colums", "Target", "Fields",
                              "targettable", "Target Table Name", "target_database", "Exclude columns"}) {
    CHECK_THROWS_WITH(import_with(heading), ContainsSubstring(fmt::format("unknown heading \"{}\"", heading)));
  }
  const temporary_directory directory;
  const process_result result =
      run_program({"import", directory.write("o.csv", "source_database,source_table,Remarks\nshop,orders,x\n")});
  CHECK(result.out == "include:\n  - shop.orders\n");
  CHECK_THAT(result.err, ContainsSubstring("ignoring") && ContainsSubstring("Remarks"));
}

TEST_CASE("init replaces every secret in a URL with a variable", "[unit]") {
  for (const auto& [target, expected] :
       std::map<std::string, std::string>{{"postgres://h/d?password=hunter2&sslpassword=hunter2",
                                           "postgres://h/d?password=${PGPASSWORD}&sslpassword=${PGSSLPASSWORD}"},
                                          {"postgres://u:hunter2?x&y@h/d?%70assword=hunter2&sslmode=require",
                                           "postgres://u:${PGPASSWORD}@h/d?password=${PGPASSWORD}&sslmode=require"},
                                          {"postgres://u@h/d?oauth_client_secret=hunter2",
                                           "postgres://u@h/d?oauth_client_secret=${PGOAUTH_CLIENT_SECRET}"}}) {
    CHECK_THAT(run_program({"init", "mysql://u:hunter2@h/d", target}).out,
               ContainsSubstring("mysql://u:${MYSQL_PWD}@h/d") && ContainsSubstring(expected) &&
                   !ContainsSubstring("hunter2"));
  }
}

TEST_CASE("no usage error quotes a secret", "[unit]") {
  const temporary_directory directory;
  const std::string urls = "source: mysql://u@127.0.0.1:1/d\ntarget: postgres://u@127.0.0.1:1/d\n";
  const std::string task_path = directory.write("task.yaml", urls);
  const std::string url = "mysql://u:hunter2@h/d";
  std::vector<string_list> commands{{url},
                                    {"password=hunter2"},
                                    {"help", "u:hunter2@h"},
                                    {"check", "host=h password=hunter2"},
                                    {"import", url},
                                    {"reload", task_path, url},
                                    {"history", task_path, url},
                                    {"status", task_path, "--log-level", url},
                                    {"wait", task_path, "--timeout", url},
                                    {"init", "mysql://u:123/hunter2@h", "postgres://h/d"},
                                    {"init", "mysql://h/d&password=hunter2", "postgres://h/d"},
                                    {"init", "mysql://h/d?ssl-ca=a?password=hunter2", "postgres://h/d"},
                                    {"init", "mysql://h/d", "postgres://h/d&password=hunter2"},
                                    {"init", "mysql://h/d", "postgres://u:a@hunter2@h/d"}};
  for (const char* option :
       {"-phunter2", "-p=hunter2", "-yhunter2", "--password=hunter2", "--passwordhunter2", "--password:hunter2",
        "--yes=hunter2", "-password=hunter2", "--mysql://u:hunter2@h", "-pxhunter2=", "--passwordhunter2="}) {
    commands.push_back({"sync", task_path, option});
  }
  for (const std::string& lines :
       {"names: " + url, std::string("names: ${SECRET}"), "include:\n  - a.b\n    " + url, "? " + url + "\n: x",
        std::string("password=hunter2: x"), "objects:\n  " + url + ": {where: 1 +}"}) {
    commands.push_back({"check", directory.write(fmt::format("{}.yaml", commands.size()), urls + lines)});
  }
  for (const string_list& command : commands) {
    CAPTURE(command);
    const process_result result = run_program(command, {"SECRET=hunter2"});
    CHECK(result.status == 2);
    CHECK_THAT(result.out + result.err, !ContainsSubstring("hunter"));
  }
}

TEST_CASE("bash completes commands and options", "[unit]") {
  const std::string script =
      "eval \"$('" PENSTOCK_PROGRAM
      "' completion bash)\"; COMP_WORDS=(penstock verify --rep); COMP_CWORD=2; _penstock; echo \"${COMPREPLY[@]}\"";
  CHECK(process({"bash", "-c", script}).wait().out == "--repair\n");
}

}  // namespace penstock::testing
