#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "schema/catalog/ddl_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/load_planner.hpp"
#include "schema/catalog/selection_planner.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock::testing {
namespace {

std::string describe_operation(const target_operation& planned) {
  const auto list_columns = [](const target_table& table) {
    return join(table.columns, ",", [](const target_column& column) { return column.name; });
  };
  return std::visit(
      overloaded{
          [](const operation::create_table& create) { return "create " + create.table.name.table; },
          [](const operation::drop_table& drop) { return "drop " + drop.table.table; },
          [&](const operation::alter_table& alter) {
            return fmt::format("alter {}({})", alter.to.name.table, list_columns(alter.to));
          },
          [](const operation::drop_column& drop) { return "drop column " + drop.column; },
          [](const operation::rename_relation& rename) {
            return fmt::format("rename {} to {}", rename.relation.table, rename.new_name);
          },
          [](const operation::compact_table& compact) { return "compact " + compact.table.name.table; },
          [](const operation::delete_rows& removal) {
            return fmt::format("delete {} where {}", removal.table.table, removal.filter.to_sql());
          },
          [](const operation::record_name_references& record) { return "record " + record.table.name.table; },
          [](const operation::restore_name_references& restore) { return "restore " + restore.table.table; },
          [](const auto&) { return std::string("other"); },
      },
      planned);
}

// A catalog for database `shop`, with no server behind it.
class planner_fixture {
 public:
  explicit planner_fixture(task_definition definition = {}) {
    definition.source_database = definition.target_database = "shop";
    catalog_context context{.database = "shop", .server = server_, .follows_binlog = true};
    context.lookups.list_relations = [](const std::string&) { return catalog_lookups::relation_names(); };
    context.lookups.count_attributes = [this](const target_name&) { return attribute_count; };
    context.lookups.read_applied_schema = [this](const target_name& name) { return applied_schemas_[name]; };
    editor.emplace(std::move(context),
                   pipeline_record{.definition = definition, .database_collations = {{"shop", "utf8mb4_bin"}}},
                   catalog());
  }

  // Returns the planned operations.
  std::string plan(const std::function<void(table_planner&)>& planner) {
    table_planner tables(*editor);
    planner(tables);
    reconcile_dependencies(*editor);
    last_edit = editor->take_edit();
    for (const auto& [name, table] : last_edit.applied_schemas) applied_schemas_[name] = table;
    return join(last_edit.operations, "; ", describe_operation);
  }

  std::string plan_statement(const std::string& sql) {
    const source_statement statement{{.sql = sql, .database = "shop"}, server_};
    const ddl_input input{statement, {server_, [](const std::string&) { return std::nullopt; }}};
    return plan([&](table_planner& tables) { plan_ddl(tables, input, classify_statement(statement.logged, server_)); });
  }

  [[nodiscard]] const source_table_entry& get_entry(const std::string& table) const {
    const source_table_entry* entry = editor->find(source_name{"shop", table});
    REQUIRE(entry != nullptr);
    return *entry;
  }

  std::optional<catalog_editor> editor;
  catalog_edit last_edit;
  std::size_t attribute_count = 0;

 private:
  dialect server_{.charsets = {{"utf8mb4", {"utf8mb4_bin", 4}}}};
  std::map<target_name, std::optional<target_table>> applied_schemas_;
};

}  // namespace

TEST_CASE_METHOD(planner_fixture, "DDL that changes no value is planned as operations, without a reload", "[unit]") {
  CHECK(plan_statement("CREATE TABLE t(id INT PRIMARY KEY, a INT)") == "create t; alter t(id,a); restore t");
  CHECK(plan_statement("ALTER TABLE t ADD b INT") == "alter t(id,a,b)");
  CHECK(plan_statement("ALTER TABLE t DROP a") == "drop column a");
  CHECK(plan_statement("TRUNCATE t") == "delete t where true");
  CHECK(plan_statement("RENAME TABLE t TO u") == "record t; rename t to u; alter u(id,b); restore u");
  CHECK(get_entry("u").is_streaming());
  CHECK(plan_statement("DROP TABLE u") == "drop u");
  CHECK(editor->get_catalog().objects.empty());
  CHECK(last_edit.erased_targets.size() == 1);
}

TEST_CASE_METHOD(planner_fixture, "an ALTER that rewrites values plans a reload of the table and its cascade children",
                 "[unit]") {
  plan_statement("CREATE TABLE root(id INT PRIMARY KEY)");
  plan_statement(
      "CREATE TABLE middle(id INT PRIMARY KEY, a TEXT, r INT, FOREIGN KEY (r) REFERENCES root(id) ON DELETE CASCADE)");
  plan_statement("CREATE TABLE leaf(m INT, FOREIGN KEY (m) REFERENCES middle(id) ON DELETE CASCADE)");
  CHECK(plan_statement("ALTER TABLE middle MODIFY a INT").empty());
  CHECK(get_entry("root").is_streaming());
  CHECK(get_entry("middle").state == table_state::pending);
  CHECK(get_entry("leaf").state == table_state::pending);
  CHECK(group_loads(*editor, {get_entry("root").id, get_entry("middle").id, get_entry("leaf").id}).size() == 2);
}

TEST_CASE_METHOD(planner_fixture, "DDL on a loading table cancels its load", "[unit]") {
  plan_statement("CREATE TABLE t(id INT PRIMARY KEY)");
  const object_id id = get_entry("t").id;
  request_reload(*editor, id, "test");
  editor->apply_event(id, table_event::load_started, "", load_id{7});
  plan_statement("ALTER TABLE t ADD a INT");
  CHECK(last_edit.canceled_loads == std::vector{load_id{7}});
  CHECK(get_entry("t").state == table_state::pending);
  CHECK(get_entry("t").load == load_id::none);
}

TEST_CASE_METHOD(planner_fixture, "a generated index is renamed before a table takes its name", "[unit]") {
  plan_statement("CREATE TABLE shop(id INT PRIMARY KEY, owner INT, KEY owner(owner))");
  CHECK(plan_statement("CREATE TABLE shop_owner(id INT)") ==
        "rename shop_owner to shop_owner_2; create shop_owner; alter shop_owner(id); restore shop_owner");
}

TEST_CASE_METHOD(planner_fixture, "a table is compacted only when a new column would exceed the limit", "[unit]") {
  plan_statement("CREATE TABLE t(id INT PRIMARY KEY)");
  attribute_count = 1599;
  CHECK(plan_statement("ALTER TABLE t ADD a INT") == "alter t(id,a)");
  attribute_count = 1600;
  CHECK(plan_statement("ALTER TABLE t ADD b INT") == "compact t; alter t(id,a,b)");
}

TEST_CASE_METHOD(planner_fixture, "a new definition reloads only the tables whose rows it changes", "[unit]") {
  for (const char* name : {"kept", "filtered", "renamed", "removed"})
    plan_statement(fmt::format("CREATE TABLE {}(id INT PRIMARY KEY)", name));
  task_definition definition = editor->get_task();
  definition.include = {"shop.*", "shop.renamed=public.moved"};
  definition.exclude = {"shop.removed"};
  definition.objects = {{.pattern = "shop.filtered", .where = "id > 1"}};
  const std::vector<listed_object> listed{{{"shop", "added"}}};
  CHECK(plan([&](table_planner& tables) { plan_selection(tables, definition, false, listed); }) ==
        "record renamed; rename renamed to moved; alter moved(id); restore moved");
  CHECK(editor->get_record().modified == std::set{get_entry("filtered").id, get_entry("added").id});
  CHECK(get_entry("kept").is_streaming());
  CHECK(get_entry("renamed").is_streaming());
  CHECK_FALSE(get_entry("removed").is_selected());
  CHECK(editor->find(target_name{"public", "removed"})->last_source->source.table == "removed");
}

TEST_CASE("TRUNCATE of one shard deletes only its rows", "[unit]") {
  planner_fixture fixture({.include = {"shop.events_*=public.events"}});
  fixture.plan_statement("CREATE TABLE events_1(id INT PRIMARY KEY)");
  fixture.plan_statement("CREATE TABLE events_2(id INT PRIMARY KEY)");
  CHECK(fixture.plan_statement("TRUNCATE events_2") == R"(delete events where "_shard" = 'shop.events_2')");
}

TEST_CASE("a table for another target database makes the edit require that database", "[unit]") {
  planner_fixture fixture({.include = {"shop.*", "shop.logs=archive.public.logs"}});
  CHECK(fixture.plan_statement("CREATE TABLE logs(id INT)").empty());
  CHECK(fixture.last_edit.required_databases == std::set<std::string>{"archive"});
}

}  // namespace penstock::testing
