#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "tests/support/servers.hpp"

namespace penstock::testing {

// Writes to the source until it is stopped: transfers between accounts, rows without a key, cascades, and unique values
// that move between rows. Reconnects after a source restart.
class workload {
 public:
  static constexpr int balance = 100;

  static void create_tables(const servers& pair, int account_count);

  workload(const servers& pair, int account_count);

  // Returns the first unexpected error, or "".
  std::string stop();

  // Waits until `count` more transactions have committed.
  void wait_for_commits(int count);

 private:
  void run(const servers& pair, int account_count, unsigned stream, const std::stop_token& stop);

  std::atomic<int> commit_count_ = 0;
  std::mutex mutex_;
  std::string first_error_;
  std::vector<std::jthread> threads_;
};

// Checks transactional consistency: repeatedly sums the account balances on the target while that table is streaming.
class invariant_checker {
 public:
  invariant_checker(const servers& pair, int account_count);

  // Returns a description of the first wrong total, or "".
  std::string stop();

  std::atomic<int> check_count = 0;

 private:
  std::string first_error_;
  std::jthread thread_;
};

}  // namespace penstock::testing
