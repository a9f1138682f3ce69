#include "tests/fuzz/targets.hpp"

#include <fstream>

#include <fmt/format.h>

#include "connectors/mysql/binlog/binary_json.hpp"
#include "connectors/mysql/binlog/framing.hpp"
#include "connectors/mysql/binlog/row_decoder.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/ddl/table_change.hpp"
#include "schema/ddl/table_parser.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/rules/selection.hpp"
#include "schema/text.hpp"
#include "schema/translate/view.hpp"
#include "schema/values/encoder.hpp"
#include "sync/capture/table_bindings.hpp"

namespace penstock::testing {
namespace {

const dialect& get_server() {
  static const dialect instance{
      .charsets = {{"utf8mb4", {"utf8mb4_bin", 4}}, {"latin1", {"latin1_bin", 1}}, {"binary", {"binary", 1}}}};
  return instance;
}

// The seeds of the binlog target are row events for this table.
const source_table& get_table() {
  static const source_table instance = parse_table_definition(
      {"d", "t"},
      "CREATE TABLE t(id INT PRIMARY KEY, n DECIMAL(20,6), s VARCHAR(300), c CHAR(3), e ENUM('a','b'), m SET('a','b'), "
      "at DATETIME(3), ts TIMESTAMP(6) NULL, "
      "d DATE, span TIME(2), b BIT(9), f DOUBLE, j JSON, x BLOB, KEY k(s(9))) ENGINE=InnoDB CHARSET=utf8mb4",
      get_server());
  return instance;
}

template <class... expected, class function>
void run_ignoring(const function& callback) {
  try {
    callback();
  } catch (const std::exception& error) {
    if (((dynamic_cast<const expected*>(&error) == nullptr) && ...)) throw;
  }
}

void encode_image(const mysql::row_image* row) {
  static const auto encoders = [] {
    std::vector<value_encoder> items;
    for (const source_column& column : get_table().columns)
      items.emplace_back(
          column.type, get_default_type(column.type, {}), [](const auto&) { return std::make_shared<charset>(); },
          false);
    return items;
  }();
  byte_buffer out;
  for (std::size_t i = 0; row != nullptr && i < encoders.size(); ++i) encoders[i].encode(row->values[i], out);
}

void fuzz_binlog(std::string_view input) {
  constexpr std::size_t size_offset = 9;
  mysql::event_framing framing;
  std::optional<mysql::row_decoder> decoder;
  std::array<mysql::row_image, 2> images;
  run_ignoring<user_error, malformed_data_error, mysql::definition_mismatch_error>([&] {
    for (byte_reader in(input); in.get_remaining().size() > size_offset;) {
      const std::uint64_t size = byte_reader(in.get_remaining().substr(size_offset)).read_little_endian(4);
      framing.read_packet(
          in.read_bytes(std::min<std::uint64_t>(size, in.get_remaining().size())), [&](const mysql::raw_event& raw) {
            const mysql::binlog_event event = mysql::parse_event(raw, raw.server_id % 2 == 0);
            if (const auto* map = std::get_if<mysql::event::table_map>(&event))
              decoder.emplace(*map, get_table(), get_server());
            const auto* rows = std::get_if<mysql::event::rows>(&event);
            if (rows == nullptr || !decoder) return;
            for_each_row(*rows, *decoder, images, [](const mysql::row_image* before, const mysql::row_image* after) {
              encode_image(before);
              encode_image(after);
              return true;
            });
          });
    }
  });
}

void fuzz_json(std::string_view input) {
  std::string text;
  run_ignoring<malformed_data_error>([&] { mysql::print_binary_json(input, text); });
  run_ignoring<malformed_data_error>([&] { mysql::print_patched_json(input, input.substr(input.size() / 2), text); });
}

void fuzz_ddl(std::string_view input) {
  const logged_statement statement{.sql = std::string(input), .database = "d"};
  const ddl_context context{get_server(), [](const std::string&) { return std::nullopt; }};
  const ddl_statement kind = classify_statement(statement, get_server());
  run_ignoring<user_error, untranslatable_error>([&] {
    source_table_entry source_entry{.source = get_table()};
    if (std::holds_alternative<ddl::create_table>(kind))
      source_entry.source = apply_create_table(statement, get_table().name, "utf8mb4_bin", context);
    if (std::holds_alternative<ddl::alter_table>(kind))
      source_entry.source = apply_alter_table(statement, get_table(), context).table;
    if (std::holds_alternative<ddl::change_views>(kind)) {
      translate_view(input, "d", get_server(), [](const source_name&) {
        relation instance{.sql = "t"};
        for (const source_column& column : get_table().columns)
          instance.columns.emplace_back(
              column.name, create_typed_column(column.name, column.type, get_default_type(column.type, {})));
        return instance;
      });
    }
    target_table_entry target_entry{.model = {.name = {"public", "t"}}};
    map_table_schema(target_entry, std::array<const source_table_entry*, 1>{&source_entry},
                     {{}, get_server(), {}, [](const auto&) { return false; }, [](const auto&) { return nullptr; }});
  });
}

void fuzz_filter(std::string_view input) {
  run_ignoring<usage_error>([&] {
    check_filter(std::string(input));
    const row_filter subject(std::string(input), get_table(), get_server());
    const std::vector<value> row(get_table().columns.size());
    subject.is_local() ? void(subject.matches_row(row))
                       : void(subject.build_evaluation_query({{subject.encode_filter_input(row)}}));
  });
}

void fuzz_mappings(std::string_view input) {
  run_ignoring<usage_error>([&] { std::ignore = mapping(input).get_target({"shop", "events_001"}); });
}

void fuzz_rules(std::string_view input) {
  run_ignoring<usage_error>([&] {
    const selection subject({.include = {std::string(input)}}, input.size() % 2 == 0);
    if (subject.selects({"shop", "events_001"})) std::ignore = subject.get_settings({"shop", "events_001"});
  });
}

}  // namespace

const std::map<std::string, void (*)(std::string_view)>& get_fuzz_targets() {
  static const std::map<std::string, void (*)(std::string_view)> items{
      {"binlog", fuzz_binlog}, {"json", fuzz_json},        {"ddl", fuzz_ddl},
      {"filter", fuzz_filter}, {"mapping", fuzz_mappings}, {"rule", fuzz_rules}};
  return items;
}

std::vector<std::string> read_fuzz_seeds(const std::string& name) {
  std::vector<std::string> seeds;
  for (const std::string_view extension : {"txt", "hex"}) {
    std::ifstream file(fmt::format("{}/tests/fuzz/corpus/{}.{}", PENSTOCK_ROOT, name, extension));
    for (std::string line; std::getline(file, line);) seeds.push_back(extension == "hex" ? from_hex(line) : line);
  }
  return seeds;
}

}  // namespace penstock::testing
