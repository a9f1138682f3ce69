#include "schema/model/position.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include <fmt/format.h>

#include "schema/bytes.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

constexpr std::size_t uuid_length = 36;

template <class integer>
integer parse_gtid_number(std::string_view text) {
  if (const auto parsed = parse_number<integer>(text)) return *parsed;
  throw malformed_data_error("it is not a GTID set");
}

}  // namespace

gtid_set gtid_set::parse(std::string_view text) {
  gtid_set set;
  for (const std::string& entry : split(trim(text), ',')) {
    const auto parts = split(to_lower(trim(entry)), ':');
    if (parts.size() == 1) {
      const auto numbers = split(parts[0], '-');
      if (numbers.size() != 3) throw malformed_data_error("it is not a GTID set");
      set.add_mariadb(parse_gtid_number<std::uint32_t>(numbers[0]), parse_gtid_number<std::uint32_t>(numbers[1]),
                      parse_gtid_number<std::uint64_t>(numbers[2]));
      continue;
    }
    if (parts.empty() || parts[0].size() != uuid_length) throw malformed_data_error("it is not a GTID set");
    std::string origin = parts[0];
    for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
      if (!part->empty() && part->front() > '9') {
        origin = parts[0] + ':' + *part;
        continue;
      }
      const auto dash = part->find('-');
      set.add_interval(origin, parse_gtid_number<std::uint64_t>(part->substr(0, dash)),
                       parse_gtid_number<std::uint64_t>(part->substr(dash + 1)));
    }
  }
  return set;
}

void gtid_set::add_interval(std::string_view origin, std::uint64_t first, std::uint64_t last) {
  auto found = origins_.find(origin);
  if (found == origins_.end()) found = origins_.emplace(origin, interval_map{}).first;
  interval_map& intervals = found->second;
  auto next = intervals.upper_bound(first);
  const bool extends_previous = next != intervals.begin() && std::prev(next)->second + 1 >= first;
  std::uint64_t& end = extends_previous ? std::prev(next)->second : intervals[first];
  end = std::max(end, last);
  for (; next != intervals.end() && next->first <= end + 1; next = intervals.erase(next))
    end = std::max(end, next->second);
}

void gtid_set::add_mariadb(std::uint32_t domain, std::uint32_t server_id, std::uint64_t sequence) {
  domains_[domain] = {.server_id = server_id, .sequence = sequence};
}

bool gtid_set::contains_interval(std::string_view origin, std::uint64_t first, std::uint64_t last) const {
  const auto found = origins_.find(origin);
  if (found == origins_.end()) return false;
  const auto next = found->second.upper_bound(first);
  return next != found->second.begin() && std::prev(next)->second >= last;
}

bool gtid_set::contains(const gtid_set& other) const {
  for (const auto& [origin, intervals] : other.origins_) {
    for (const auto& [first, last] : intervals) {
      if (!contains_interval(origin, first, last)) return false;
    }
  }
  return std::ranges::all_of(other.domains_, [&](const auto& entry) {
    const auto last = find_last_gtid(entry.first);
    return last && last->server_id == entry.second.server_id && last->sequence >= entry.second.sequence;
  });
}

std::optional<mariadb_gtid> gtid_set::find_last_gtid(std::uint32_t domain) const {
  const auto found = domains_.find(domain);
  return found == domains_.end() ? std::nullopt : std::optional(found->second);
}

std::string gtid_set::to_text() const {
  std::vector<std::string> entries;
  for (const auto& [origin, intervals] : origins_) {
    std::string& entry = entries.emplace_back(origin);
    for (const auto& [first, last] : intervals) {
      entry += first == last ? fmt::format(":{}", first) : fmt::format(":{}-{}", first, last);
    }
  }
  for (const auto& [domain, last] : domains_) {
    entries.push_back(fmt::format("{}-{}-{}", domain, last.server_id, last.sequence));
  }
  return join(entries, ",");
}

binlog_coordinate position::get_coordinate() const {
  const auto file_number = parse_number<std::uint32_t>(std::string_view(file).substr(file.rfind('.') + 1));
  return {.file_number = file_number.value_or(0), .offset = offset};
}

}  // namespace penstock
