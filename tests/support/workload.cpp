#include "tests/support/workload.hpp"

#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr int parent_count = 300;

std::string build_random_transaction(random_generator& random, int account_count) {
  const int debit_account = random.next_int(1, account_count - 1);
  const int first_id = random.next_int(1, parent_count);
  const int second_id = random.next_int(1, parent_count);
  switch (random.next_int(0, 11)) {
    case 0:
      return fmt::format("INSERT INTO notes(n, body) VALUES ({0}, 'same'), ({0}, 'same'), ({1}, NULL)", first_id,
                         second_id);
    case 1: return fmt::format("DELETE FROM notes WHERE n = {} LIMIT 2", first_id);
    case 2: return fmt::format("UPDATE notes SET n = {} WHERE n = {} LIMIT 1", second_id, first_id);
    case 3: return fmt::format("DELETE FROM parents WHERE id = {}", first_id);
    case 4: return fmt::format("UPDATE IGNORE parents SET id = {} WHERE id = {}", second_id, first_id);
    case 5:
    case 6:
      return fmt::format(
          "INSERT IGNORE INTO parents(id) VALUES ({0}); INSERT INTO children(parent) VALUES ({0}); INSERT INTO "
          "toys(child) VALUES (LAST_INSERT_ID())",
          first_id);
    case 7: return fmt::format("REPLACE INTO badges(id, code) VALUES ({}, {})", first_id, second_id);
    case 8:
      return fmt::format("UPDATE IGNORE badges SET {} = {} WHERE id = {}", random.pick("id|code"), second_id, first_id);
    default:
      return fmt::format(
          "UPDATE accounts SET balance = balance - {0} WHERE id = {1}; UPDATE accounts SET balance = balance + {0} "
          "WHERE id = {2}",
          first_id, debit_account, random.next_int(debit_account + 1, account_count));
  }
}

}  // namespace

void workload::create_tables(const servers& pair, int account_count) {
  pair.run_on_source(build_numbers_table_sql(account_count) + fmt::format(R"(
    CREATE TABLE accounts(id INT PRIMARY KEY, balance BIGINT NOT NULL, padding VARCHAR(200), KEY(balance));
    CREATE TABLE notes(n INT, body VARCHAR(20), KEY(n));
    CREATE TABLE parents(id INT PRIMARY KEY);
    CREATE TABLE children(id INT AUTO_INCREMENT PRIMARY KEY, parent INT, FOREIGN KEY(parent) REFERENCES parents(id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE toys(id INT AUTO_INCREMENT PRIMARY KEY, child INT, FOREIGN KEY(child) REFERENCES children(id) ON DELETE SET NULL);
    CREATE TABLE badges(id INT PRIMARY KEY, code INT UNIQUE);
    INSERT INTO accounts SELECT n, {0}, REPEAT(SHA2(n, 256), 2) FROM acc2.numbers;
    INSERT INTO notes SELECT n % {1}, 'first' FROM acc2.numbers WHERE n <= 5000;
    INSERT INTO parents SELECT n FROM acc2.numbers WHERE n <= {1};
    INSERT INTO children SELECT n, n % {1} + 1 FROM acc2.numbers WHERE n <= 3000;
    INSERT INTO toys SELECT id, id FROM children;
    INSERT INTO badges SELECT id, id FROM parents;
    ANALYZE TABLE accounts)",
                                                                          balance, parent_count));
}

workload::workload(const servers& pair, int account_count) {
  static unsigned stream_count = 0;
  for (int i = 0; i < 2; ++i)
    threads_.emplace_back([this, pair, account_count, stream = ++stream_count](const std::stop_token& stop) {
      run(pair, account_count, stream, stop);
    });
}

void workload::run(const servers& pair, int account_count, unsigned stream, const std::stop_token& stop) {
  random_generator random(stream);
  std::unique_ptr<mysql::session> session;
  while (!stop.stop_requested()) {
    try {
      if (!session) session = pair.connect_source();
      run_script(*session, "BEGIN;" + build_random_transaction(random, account_count) + "; COMMIT");
      ++commit_count_;
      std::this_thread::sleep_for(2ms);
    } catch (const transient_error&) {  // the source is down, or the two writers deadlocked
      session.reset();
      std::this_thread::sleep_for(10ms);
    } catch (const user_error& error) {
      session.reset();
      const std::scoped_lock lock(mutex_);
      if (!std::string_view(error.what()).contains("foreign key constraint") && first_error_.empty())
        first_error_ = error.what();
    }
  }
}

void workload::wait_for_commits(int count) {
  wait_until("the application's commits",
             [this, expected = commit_count_ + count] { return commit_count_ >= expected; });
}

std::string workload::stop() {
  threads_.clear();
  return first_error_;
}

invariant_checker::invariant_checker(const servers& pair, int account_count)
    : thread_([this, pair, account_count](const std::stop_token& stop) {
        std::unique_ptr<postgres::session> session;
        for (; !stop.stop_requested() && first_error_.empty(); std::this_thread::sleep_for(30ms)) {
          try {
            if (!session) session = pair.connect_target();
            const std::string total = session->query_value(
                "SELECT (SELECT coalesce(sum(balance), 0) FROM accounts) FROM _penstock.objects WHERE source = "
                "'acc.accounts' AND state = 'live'");
            if (!total.empty() && total != std::to_string(account_count * workload::balance))
              first_error_ = "the sum of the balances was " + total;
            check_count += total.empty() ? 0 : 1;
          } catch (const std::runtime_error&) {  // the target is down, or the table does not exist yet
            session.reset();
          }
        }
      }) {}

std::string invariant_checker::stop() {
  thread_ = {};
  return first_error_;
}

}  // namespace penstock::testing
