#include "schema/values/json_text.hpp"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace penstock {

bool is_json(std::string_view text, bool for_jsonb) {
  boost::json::parse_options options;
  options.max_depth = 1000;
  options.numbers = boost::json::number_precision::none;
  options.allow_invalid_utf16 = !for_jsonb;
  boost::json::monotonic_resource memory;
  boost::system::error_code error;
  boost::json::parse(text, error, &memory, options);
  return !error;
}

std::string quote_json_string(std::string_view text) { return boost::json::serialize(boost::json::string_view(text)); }

bool replace_escaped_nul(std::string& json) {
  bool found = false;
  for (auto offset = json.find('\\'); offset != std::string::npos; offset = json.find('\\', offset + 2)) {
    if (json.compare(offset, 6, "\\u0000") != 0) continue;
    json.replace(offset + 2, 4, "2400");
    found = true;
  }
  return found;
}

}  // namespace penstock
