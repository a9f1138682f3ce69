#include "sync/verify/table_scan.hpp"

#include <boost/container/small_vector.hpp>
#include <boost/container_hash/hash.hpp>

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/charsets.hpp"
#include "connectors/mysql/key_ranges.hpp"
#include "connectors/mysql/row_reader.hpp"
#include "schema/overloaded.hpp"
#include "sync/capture/change_extractor.hpp"
#include "sync/capture/reach_analyzer.hpp"
#include "sync/capture/statement_reader.hpp"
#include "sync/destinations/postgres/change_encoder.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t range_bytes = std::uint64_t{16} << 20;
constexpr std::size_t batch_bytes = std::size_t{1} << 20;

bool omits_json_zero_fraction(const dialect& server) { return !server.is_mariadb && server.version < 80000; }

void hash_field(std::size_t& digest, std::string_view field) {
  boost::hash_combine(digest, std::hash<std::string_view>()(field));
}

// Buffers encoded rows, and passes them to `on_row` in comparable form.
class row_batch {
 public:
  row_batch(apply_session& session, const postgres::comparable_rows& row_format,
            std::function<void(std::string_view)> on_row)
      : session_(session), format_(row_format), on_row_(std::move(on_row)) {}

  template <class function>
  void add(const function& write) {
    append_part(buffer_, [&] { write(buffer_); });
    if (buffer_.size() >= (format_.needs_server() ? batch_bytes : batch_bytes / 32)) flush();
  }

  void flush() {
    std::vector<std::string_view> rows;
    for (byte_reader in(buffer_.view()); !in.empty();) rows.push_back(read_part(in));
    format_.needs_server() ? format_.convert(session_.get_target(), rows, on_row_)
                           : void(std::ranges::for_each(rows, on_row_));
    buffer_.clear();
  }

 private:
  apply_session& session_;
  const postgres::comparable_rows& format_;
  std::function<void(std::string_view)> on_row_;
  byte_buffer buffer_;
};

}  // namespace

table_scan::table_scan(task_context& task, std::vector<const table_plan*> plans)
    : task_(task),
      plans_(std::move(plans)),
      plan_(*plans_.at(0)),
      rows_(postgres::get_all_fields(plan_), omits_json_zero_fraction(task.source.sql_dialect)),
      keys_(postgres::get_key_fields(plan_), omits_json_zero_fraction(task.source.sql_dialect)),
      last_key_field_(std::ranges::max(plan_.key)) {}

row_digest table_scan::compute_digest(std::string_view row) const {
  boost::container::small_vector<std::string_view, 32> fields;
  for (byte_reader in(row); fields.size() <= last_key_field_;) fields.push_back(read_field(in));
  row_digest digest{.row = std::hash<std::string_view>()(row)};
  for (const std::size_t field : plan_.key) hash_field(digest.key, fields[field]);
  return digest;
}

void table_scan::read_source(apply_session& session, const row_handler& on_row) const {
  row_batch batch(session, rows_, [&](std::string_view row) { on_row(compute_digest(row), row); });
  std::vector<substituted_value> substitutions;
  for (const table_plan* plan : plans_) {
    mysql::session& source = session.get_source();
    mysql::range_splitter splitter(plan->source, mysql::read_sizes(source, {&plan->source.name, 1})[plan->source.name],
                                   range_bytes);
    while (const auto range = splitter.next(source)) {
      mysql::read_rows(source, plan->source, plan->read_columns,
                       splitter.build_clauses(*range, plan->filter ? plan->filter->to_sql() : ""),
                       [&](std::span<const value> row) {
                         batch.add([&](byte_buffer& out) {
                           const std::size_t previous_size = out.size();
                           encode_row(*plan, row, {}, out, substitutions);
                           if (task_.limiter.is_limiting())
                             task_.limiter.acquire_tokens(1, out.size() - previous_size, session.get_stop_token());
                         });
                         substitutions.clear();
                       });
    }
  }
  batch.flush();
}

void table_scan::read_target(postgres::session& target, const row_handler& on_row) const {
  const std::string shards =
      join(plans_, ", ", [](const table_plan* plan) { return quote_postgres_string(plan->shard); });
  const std::string where_clause =
      plan_.shard.empty()
          ? ""
          : fmt::format(" WHERE {} IN ({})", quote_postgres_identifier(plan_.table.shard_column), shards);
  target.stream(fmt::format("SELECT {} FROM {}{}", rows_.build_select_list(), plan_.table.name.to_sql(), where_clause),
                [&](std::string_view row) { on_row(compute_digest(row), row); });
}

bool table_scan::read_changed_keys(apply_session& session, const std::shared_ptr<const routing_table>& routes,
                                   const position& from, binlog_coordinate to,
                                   const std::function<void(std::uint64_t)>& on_key) const {
  std::set<object_id> object_ids;
  for (const table_plan* plan : plans_) object_ids.insert(plan->id);
  const auto affects_scan = [&](object_id id) {
    return object_ids.contains(id) || std::ranges::any_of(routes->get_descendants(id), [&](object_id descendant) {
             return object_ids.contains(descendant);
           });
  };
  row_batch batch(session, keys_, [&](std::string_view key) {
    std::size_t digest = 0;
    for (byte_reader in(key); !in.empty();) hash_field(digest, read_field(in));
    on_key(digest);
  });
  change_extractor extractor(task_, session.get_source(), create_postgres_change_encoder(task_));
  extractor.set_routes(routes);
  bool is_complete = true;
  byte_buffer changes;
  const auto add_changed_keys = [&](const mysql::event::rows& rows) {
    const route* table = extractor.get_bindings().at(rows.table).to;
    if (table == nullptr || !affects_scan(table->id)) return;
    changes.clear();
    is_complete = extractor.extract_changes(rows, {}, "", changes).reload_causes.empty() && is_complete;
    for (byte_reader in(changes.view()); !in.empty();) {
      const change row_change = read_change(in);
      is_complete = is_complete && !(row_change.is_cascade() && affects_scan(row_change.object));
      for (const std::string_view key : {row_change.key, row_change.new_key}) {
        if (!row_change.is_cascade() && !key.empty() && object_ids.contains(row_change.object))
          batch.add([&](byte_buffer& out) { out.append(key); });
      }
    }
  };
  mysql::transaction_reader reader({from}, task_.source.sql_dialect.is_mariadb);
  const charset_source charsets = mysql::create_charset_source(session.get_source());
  reach_analyzer analyzer(
      task_.spec.source, task_.source, charsets, [](const source_name&) { return false; }, session.get_stop_token());
  const auto check_statement = [&](const mysql::event::query& query) {
    if (!is_complete) return;
    const source_statement text = read_statement(query, task_.source, charsets);
    const ddl_statement statement = classify_statement(text.logged, text.sql_dialect);
    const auto reached =
        find_reached_objects(analyzer.analyze_statement(text, statement, reader.get_position()), *routes);
    is_complete = (std::holds_alternative<ddl::statement_format_write>(statement) ||
                   std::holds_alternative<ddl::ignored_statement>(statement)) &&
                  std::ranges::none_of(object_ids, [&](object_id id) { return reached.contains(id); });
  };
  const overloaded handle_event{
      [&](const mysql::event::table_map& map) { extractor.get_bindings().add(map); },
      add_changed_keys,
      check_statement,
      [&](const mysql::event::statement_format_write&) { is_complete = false; },
      [&](const mysql::event::xa_commit&) { is_complete = false; },  // its rows may precede the scanned range
      [](const auto&) {},
  };

  mysql::scan_binlog(task_.spec.source, reader, to, session.get_stop_token(),
                     [&](const auto&, const mysql::transaction_event& event) {
                       std::visit(handle_event, event);
                       return true;
                     });
  batch.flush();
  return is_complete;
}

std::string table_scan::format_key(postgres::session& target, std::string_view row) const {
  table_plan display_plan = plan_;
  for (field_plan& field : display_plan.fields) {
    if (postgres::is_normalized_by_server(field))
      field = {.column = {.name = field.column.name}, .parameter_type = get_wire_type(wire_format::text, {})};
  }
  const std::string key = extract_key(display_plan, row);
  const result_row values = target.run({postgres::format_keys_as_text(display_plan, {{key}})})[0].rows.at(0);
  std::size_t index = 0;
  return join(display_plan.key, ", ", [&](std::size_t field) {
    return fmt::format("{}={:.60}", display_plan.fields[field].column.name, values.cells.at(index++).value_or("NULL"));
  });
}

std::vector<std::string> table_scan::list_differing_columns(std::string_view first_row,
                                                            std::string_view second_row) const {
  std::vector<std::string> names;
  std::array sides{byte_reader(first_row), byte_reader(second_row)};
  for (const field_plan& field : plan_.fields) {
    if (read_field(sides[0]) != read_field(sides[1])) names.push_back(field.column.name);
  }
  return names;
}

}  // namespace penstock
