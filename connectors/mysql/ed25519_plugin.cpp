#include "connectors/mysql/ed25519_plugin.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>
#include <string_view>

#include <mysql.h>
#include <mysql/client_plugin.h>
#include <sodium.h>

namespace penstock::mysql {
namespace {

using byte_span = std::span<const unsigned char>;
using scalar = std::array<unsigned char, crypto_core_ed25519_SCALARBYTES>;
using digest = std::array<unsigned char, crypto_hash_sha512_BYTES>;

constexpr int challenge_bytes = 32;

digest compute_sha512(std::initializer_list<byte_span> parts) {
  crypto_hash_sha512_state state;
  crypto_hash_sha512_init(&state);
  for (const byte_span part : parts) crypto_hash_sha512_update(&state, part.data(), part.size());
  digest result{};
  crypto_hash_sha512_final(&state, result.data());
  return result;
}

scalar reduce_to_scalar(const digest& value) {
  scalar result{};
  crypto_core_ed25519_scalar_reduce(result.data(), value.data());
  return result;
}

// Signs the server's challenge as in RFC 8032, section 5.1.6, with the password in place of the 32-byte private key.
// libsodium's crypto_sign accepts only that length, so this uses its group operations.
int authenticate(MYSQL_PLUGIN_VIO* channel, MYSQL* handle) {
  unsigned char* packet = nullptr;
  if (channel->read_packet(channel, &packet) != challenge_bytes) return CR_ERROR;
  const byte_span challenge(packet, challenge_bytes);
  const std::string_view password = handle->passwd == nullptr ? "" : handle->passwd;

  digest secret = compute_sha512({{reinterpret_cast<const unsigned char*>(password.data()), password.size()}});
  const scalar nonce = reduce_to_scalar(compute_sha512({byte_span(secret).last(32), challenge}));
  std::ranges::fill(std::span(secret).last(32), 0);
  secret[0] &= 0xF8U;
  secret[31] &= 0x7FU;
  secret[31] |= 0x40U;
  const scalar private_scalar = reduce_to_scalar(secret);

  std::array<unsigned char, crypto_core_ed25519_BYTES> public_key{};
  std::array<unsigned char, crypto_sign_BYTES> signature{};
  const std::span nonce_point = std::span(signature).first(32);
  if (crypto_scalarmult_ed25519_base_noclamp(public_key.data(), private_scalar.data()) != 0 ||
      crypto_scalarmult_ed25519_base_noclamp(nonce_point.data(), nonce.data()) != 0) {
    return CR_ERROR;
  }
  const scalar message_hash = reduce_to_scalar(compute_sha512({nonce_point, public_key, challenge}));
  scalar product{};
  crypto_core_ed25519_scalar_mul(product.data(), message_hash.data(), private_scalar.data());
  crypto_core_ed25519_scalar_add(std::span(signature).last(32).data(), product.data(), nonce.data());
  return channel->write_packet(channel, signature.data(), crypto_sign_BYTES) == 0 ? CR_OK : CR_ERROR;
}

}  // namespace

void register_ed25519_plugin(MYSQL* handle) {
  static auth_plugin_t plugin{.type = MYSQL_CLIENT_AUTHENTICATION_PLUGIN,
                              .interface_version = MYSQL_CLIENT_AUTHENTICATION_PLUGIN_INTERFACE_VERSION,
                              .name = "client_ed25519",
                              .authenticate_user = authenticate};
  if (sodium_init() < 0 ||
      mysql_client_register_plugin(handle, reinterpret_cast<st_mysql_client_plugin*>(&plugin)) == nullptr) {
    throw std::logic_error("cannot register the client_ed25519 authentication plugin");
  }
}

}  // namespace penstock::mysql
