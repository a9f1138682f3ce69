#include "connectors/mysql/server_product.hpp"

namespace penstock::mysql {

server_product identify_product(const server_info& source_info, std::string_view host) {
  const std::string version =
      to_lower(source_info.get_variable("version") + ' ' + source_info.get_variable("version_comment") + ' ' +
               source_info.get_variable("handshake_version"));
  const auto has_variable = [&](const std::string& name) { return source_info.variables.contains(name); };
  const auto is_in_domain = [&](std::string_view domain) { return to_lower(host).ends_with(domain); };
  if (version.contains("tidb")) return server_product::tidb;
  if (version.contains("vitess") || version.contains("planetscale") || is_in_domain(".psdb.cloud")) {
    return server_product::vitess;
  }
  if (has_variable("aurora_version") || source_info.get_variable("basedir").starts_with("/rdsdbbin/") ||
      source_info.get_variable("log_bin_basename").ends_with("/mysql-bin-changelog") ||
      is_in_domain(".rds.amazonaws.com")) {
    return server_product::amazon_rds;
  }
  if (version.contains("azure") || has_variable("aad_auth_only") || is_in_domain(".database.azure.com")) {
    return server_product::azure;
  }
  return server_product::standard;
}

bool rejects_table_locks(const server_info& source_info) {
  return is_one_of(source_info.get_variable("pxc_strict_mode"), "enforcing master");
}

}  // namespace penstock::mysql
