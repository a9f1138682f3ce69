#include "schema/postgres/naming.hpp"

#include <boost/crc.hpp>
#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {

std::string truncate_identifier(std::string_view name) {
  constexpr std::size_t max_bytes = 63;
  if (name.size() <= max_bytes) return std::string(name);
  boost::crc_32_type checksum;
  checksum.process_bytes(name.data(), name.size());
  const std::string suffix = fmt::format("_{:08x}", checksum.checksum());
  std::size_t prefix_bytes = max_bytes - suffix.size();
  while (prefix_bytes > 0 && (name[prefix_bytes] & 0xC0) == 0x80) --prefix_bytes;
  return std::string(name.substr(0, prefix_bytes)) + suffix;
}

std::string make_schema_identifier(std::string_view name) {
  const bool is_reserved = name.starts_with("pg_") || name == "_penstock" || name == "information_schema";
  return truncate_identifier((is_reserved ? "_" : "") + std::string(name));
}

std::string make_column_identifier(std::string_view name) {
  const bool is_reserved = name == to_lower(name) && is_one_of(name, "tableoid xmin cmin xmax cmax ctid");
  return truncate_identifier(std::string(name) + (is_reserved ? "_" : ""));
}

std::string make_unique_identifier(std::string_view name, const std::function<bool(const std::string&)>& is_taken) {
  std::string candidate = truncate_identifier(name);
  for (int suffix = 2; is_taken(candidate); ++suffix)
    candidate = truncate_identifier(fmt::format("{}_{}", name, suffix));
  return candidate;
}

}  // namespace penstock
