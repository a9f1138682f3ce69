#pragma once

#include <memory>
#include <stop_token>

#include "connectors/mysql/session.hpp"
#include "connectors/postgres/session.hpp"
#include "connectors/state/pipeline_store.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

// The two connections of a thread that writes rows. Each is opened on first use; a stop request shuts its socket down.
class apply_session {
 public:
  apply_session(const task_context& task, postgres::endpoint database, std::stop_token stop,
                std::unique_ptr<postgres::session> target = nullptr)
      : task_(task), database_(std::move(database)), stop_(std::move(stop)), target_(std::move(target)) {}

  postgres::session& get_target() {
    if (!target_) target_ = std::make_unique<postgres::session>(database_, stop_);
    return *target_;
  }
  mysql::session& get_source() {
    if (!source_) source_ = task_.connect_source(stop_, source_read_timeout);
    return *source_;
  }
  state::pipeline_store get_store() { return {get_target(), task_.spec.name}; }

  std::unique_ptr<mysql::session> release_source() {
    get_source();
    return std::move(source_);
  }
  void restore_source(std::unique_ptr<mysql::session> source) { source_ = std::move(source); }

  [[nodiscard]] const std::stop_token& get_stop_token() const { return stop_; }

  // A filtered scan of a table without a key can run this long without returning a row.
  static constexpr std::chrono::seconds source_read_timeout{3600};

 private:
  const task_context& task_;
  postgres::endpoint database_;
  std::stop_token stop_;
  std::unique_ptr<postgres::session> target_;
  std::unique_ptr<mysql::session> source_;
};

}  // namespace penstock
