#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

// A binlog file and offset. Coordinates are comparable only within one server's binlog.
struct binlog_coordinate {
  std::uint32_t file_number = 0;
  std::uint64_t offset = 0;

  auto operator<=>(const binlog_coordinate&) const = default;
};

// A MariaDB GTID within its domain. Sequence numbers increase only under gtid_strict_mode, and two servers can assign
// the same number to different transactions.
struct mariadb_gtid {
  std::uint32_t server_id = 0;
  std::uint64_t sequence = 0;

  bool operator==(const mariadb_gtid&) const = default;
};

// The transactions that a server has executed. MySQL lists all of them by origin ("uuid:1-5:tag:1"); MariaDB gives the
// last GTID of each domain ("0-1-100").
class gtid_set {
 public:
  // If a MariaDB domain occurs more than once, its last entry counts. Throws malformed_data_error.
  static gtid_set parse(std::string_view text);

  // `origin` is "uuid" or "uuid:tag".
  void add(std::string_view origin, std::uint64_t number) { add_interval(origin, number, number); }
  // Replaces the last GTID of `domain`.
  void add_mariadb(std::uint32_t domain, std::uint32_t server_id, std::uint64_t sequence);

  [[nodiscard]] bool contains(std::string_view origin, std::uint64_t number) const {
    return contains_interval(origin, number, number);
  }
  // For MariaDB, true only if each domain is at the same server_id and at least the same sequence number. Only the
  // binlog shows whether one server's GTID precedes another's.
  [[nodiscard]] bool contains(const gtid_set& other) const;
  [[nodiscard]] std::optional<mariadb_gtid> find_last_gtid(std::uint32_t domain) const;
  [[nodiscard]] const std::map<std::uint32_t, mariadb_gtid>& get_domains() const { return domains_; }
  [[nodiscard]] bool empty() const { return origins_.empty() && domains_.empty(); }
  [[nodiscard]] std::string to_text() const;

 private:
  using interval_map = std::map<std::uint64_t, std::uint64_t>;  // first to last; disjoint and not adjacent

  void add_interval(std::string_view origin, std::uint64_t first, std::uint64_t last);
  [[nodiscard]] bool contains_interval(std::string_view origin, std::uint64_t first, std::uint64_t last) const;

  std::map<std::string, interval_map, std::less<>> origins_;
  std::map<std::uint32_t, mariadb_gtid> domains_;
};

// A transaction boundary in the binlog, with the GTIDs before it. An empty `file` means no position.
struct position {
  std::string file;
  std::uint64_t offset = 0;
  gtid_set gtids;

  [[nodiscard]] binlog_coordinate get_coordinate() const;
  [[nodiscard]] std::string to_text() const { return file + ':' + std::to_string(offset); }
};

}  // namespace penstock
