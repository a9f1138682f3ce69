#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "connectors/mysql/binlog/transaction_reader.hpp"

namespace penstock::mysql {

struct gtid_location {
  position start;                // of the first unapplied transaction, with the applied GTIDs
  binlog_coordinate skip_until;  // the end of the last applied transaction; after `start` if domains interleave
  std::map<std::string, position> prepared_transactions;  // by XID; those that are still prepared at `start`
};

// Finds where a MariaDB GTID position is in a binlog, from the events of a scan. Performs no I/O.
//
// Like a MariaDB replica, it requires the exact GTID of each domain: a larger sequence number proves nothing, because a
// promoted replica reuses the numbers of transactions that it never received.
// All errors are binlog_unavailable_error.
class mariadb_gtid_locator {
 public:
  // `scan_start` must have its GTIDs. Throws if unapplied transactions precede it.
  mariadb_gtid_locator(gtid_set applied, const position& scan_start);

  // Throws if the binlog has no unambiguous location.
  void add_event(const transaction_reader& reader, const transaction_event& event);

  [[nodiscard]] bool has_found_all() const { return pending_domains_.empty(); }
  // Throws unless `has_found_all()`.
  [[nodiscard]] gtid_location get_location() const;

 private:
  void add_group(const position& group_end);

  gtid_set applied_;
  std::set<std::uint32_t> pending_domains_;  // their GTID in applied_ has not been found yet
  gtid_location location_;
  bool has_found_start_ = false;
  gtid_set reader_gtids_;  // what a transaction_reader that starts at location_ has at this point
  bool has_wrong_skip_ = false;
  event::group_start group_;
};

}  // namespace penstock::mysql
