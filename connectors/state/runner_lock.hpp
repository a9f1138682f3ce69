#pragma once

#include <chrono>
#include <string>

#include "connectors/postgres/session.hpp"

// A session-level advisory lock permits one runner for each task and database.
namespace penstock::state {

bool try_lock(postgres::session& target, const std::string& task);
// Terminates the lock holder's backend if its client is unresponsive. Returns true if it did.
bool terminate_stale_lock_holder(postgres::session& target, const std::string& task);
// Both select the lock holder's process ID; the second only if the backend has waited `idle_timeout` for its client.
std::string build_lock_holder_query(const std::string& task);
std::string build_idle_lock_holder_query(const std::string& task, std::chrono::seconds idle_timeout);

// A runner that waits to retry has released that lock, and holds a shared one instead, which needs no write.
std::string build_retry_lock_request(const std::string& task);
std::string build_retry_lock_holder_query(const std::string& task);

}  // namespace penstock::state
