#pragma once

#include <cstdint>
#include <string_view>

#include "connectors/mysql/server_info.hpp"

namespace penstock::mysql {

// Servers and managed services that differ from a self-hosted MySQL or MariaDB in a way that the precheck reports.
enum class server_product : std::uint8_t { standard, amazon_rds, azure, tidb, vitess };

server_product identify_product(const server_info& source_info, std::string_view host);

// True if pxc_strict_mode makes LOCK TABLES and FLUSH TABLES ... WITH READ LOCK fail with error 1105.
bool rejects_table_locks(const server_info& source_info);

}  // namespace penstock::mysql
