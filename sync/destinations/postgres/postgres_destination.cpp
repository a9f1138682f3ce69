#include "sync/destinations/postgres/postgres_destination.hpp"

#include <fmt/format.h>

#include "connectors/postgres/introspection.hpp"
#include "connectors/postgres/lock_holders.hpp"
#include "connectors/postgres/row_statements.hpp"
#include "connectors/state/load_store.hpp"
#include "sync/destinations/postgres/change_applier.hpp"
#include "sync/destinations/postgres/change_encoder.hpp"
#include "sync/destinations/postgres/ddl_executor.hpp"
#include "sync/destinations/postgres/load_writer.hpp"
#include "sync/destinations/postgres/view_replicator.hpp"

namespace penstock {
namespace {

constexpr std::size_t backlog_block_bytes = std::size_t{1} << 20;

class postgres_destination final : public destination {
 public:
  postgres_destination(const task_context& task, apply_session& session) : task_(task), session_(session) {}

  std::uint64_t write_batch(std::string_view changes, const routing_table& routes) override {
    postgres::session& target = session_.get_target();
    std::map<load_id, byte_buffer> backlog_blocks;
    std::set<object_id> stale_tables;
    const auto find_apply_target = [&](object_id id) {
      const route& table = routes.at(id);
      return table.state == table_state::streaming ? std::optional(apply_target{table.plan.get()}) : std::nullopt;
    };
    const auto append_to_backlog = [&](const change& deferred) {
      const load_id load = routes.at(deferred.object).load;
      if (load == load_id::none) return;
      stale_tables.insert(deferred.object);
      byte_buffer& block = backlog_blocks[load];
      append_change(deferred, block);
      if (block.size() < backlog_block_bytes) return;
      state::append_backlog(target, load, block.view());
      block.clear();
      target.run({});
    };
    change_applier applier(session_, routes, {find_apply_target, append_to_backlog});
    for (byte_reader in(changes); !in.empty();) applier.add(read_change(in));
    const std::uint64_t drift = applier.flush();
    for (const auto& [load, block] : backlog_blocks) {
      if (!block.empty()) state::append_backlog(target, load, block.view());
    }
    session_.get_store().mark_stale(stale_tables);
    return drift;
  }

  void commit_checkpoint(const state::checkpoint& checkpoint, double lag_seconds, std::uint64_t new_drift) override {
    session_.get_store().save(checkpoint, lag_seconds, new_drift);
    session_.get_target().commit();
  }

  target_features read_features() override { return postgres::read_features(session_.get_target()); }

  catalog_lookups create_lookups() override { return create_postgres_lookups(session_.get_target(), task_.spec.name); }

  [[nodiscard]] std::set<object_id> list_changed_tables(std::string_view changes) const override {
    std::set<object_id> tables;
    for (byte_reader in(changes); !in.empty();) tables.insert(read_change(in).object);
    return tables;
  }

  void begin_catalog_edit() override {
    session_.get_target().defer(postgres::force_index_plans(false));
    set_lock_timeout({});
  }

  void apply_operations(std::span<const target_operation> operations) override {
    for (const target_operation& planned : operations) execute_operation(session_.get_target(), planned);
  }

  std::optional<error_info> try_writes(const std::function<void()>& writes,
                                       std::optional<write_timeouts> timeouts) override {
    postgres::session& target = session_.get_target();
    target.execute({"SAVEPOINT attempt"});
    try {
      if (timeouts) set_timeouts(*timeouts);
      writes();
      if (timeouts) set_timeouts({});
      target.execute({"RELEASE attempt"});
      return std::nullopt;
    } catch (const precondition_error&) {
      throw;
    } catch (const reportable_error& error) {
      if (dynamic_cast<const transient_error*>(&error) != nullptr && error.info.code != error_code::statement_canceled)
        throw;
      target.discard_deferred();
      target.execute({"ROLLBACK TO attempt", "RELEASE attempt"});
      return error.info;
    }
  }

  void set_lock_timeout(std::chrono::milliseconds timeout) override {
    session_.get_target().defer({fmt::format("SET LOCAL lock_timeout = {}", timeout.count())});
  }

  std::string describe_lock_holders(const std::set<target_name>& relations) override {
    return postgres::describe_lock_holders(session_.get_target(), relations);
  }

  void refresh_views(table_planner& tables, mysql::session& source, const std::function<void()>& apply_edit) override {
    replicate_views(tables, source, session_.get_target(), *this, apply_edit);
  }

  [[nodiscard]] std::unique_ptr<change_encoder> create_change_encoder() const override {
    return create_postgres_change_encoder(task_);
  }

  [[nodiscard]] std::unique_ptr<load_writer> open_load_writer(apply_session& session,
                                                              load& active_load) const override {
    return open_postgres_load_writer(task_, session, active_load);
  }

 private:
  void set_timeouts(write_timeouts timeouts) {
    set_lock_timeout(timeouts.lock);
    session_.get_target().defer({fmt::format("SET LOCAL statement_timeout = {}", timeouts.statement.count())});
  }

  const task_context& task_;
  apply_session& session_;
};

}  // namespace

std::unique_ptr<destination> open_postgres_destination(const task_context& task, apply_session& session) {
  return std::make_unique<postgres_destination>(task, session);
}

}  // namespace penstock
