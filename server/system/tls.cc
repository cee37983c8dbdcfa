#include "server/system/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "runtime/base/text.h"

namespace tflserve::server {
namespace {

Status CannotUse(std::string_view what, const std::string& path) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return Invalid("cannot use {} as the TLS {}: {}", Quoted(path), what,
                 reason != nullptr ? reason : "it cannot be read");
}

// Keeps OpenSSL from asking for a pass phrase on the terminal.
int NoPassPhrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*user*/) { return 0; }

std::shared_ptr<BIO> Reader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

}  // namespace

StatusOr<TlsContext> LoadTlsContext(const std::string& cert_file, const std::string& key_file,
                                    const std::string& client_ca_file) {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const raw = context.get();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_default_passwd_cb(raw, NoPassPhrase);
  if (SSL_CTX_use_certificate_chain_file(raw, cert_file.c_str()) != 1) {
    return CannotUse("certificate", cert_file);
  }
  if (SSL_CTX_use_PrivateKey_file(raw, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(raw) != 1) {
    return CannotUse("key", key_file);
  }
  if (!client_ca_file.empty()) {
    if (SSL_CTX_load_verify_locations(raw, client_ca_file.c_str(), nullptr) != 1) {
      return CannotUse("authority", client_ca_file);
    }
    SSL_CTX_set_verify(raw, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    constexpr unsigned char kSessionContext = 1;  // Without one, resuming a session fails.
    SSL_CTX_set_session_id_context(raw, &kSessionContext, 1);
  }
  return context;
}

Status CheckKeyPair(const std::string& key, const std::string& certificate) {
  const std::shared_ptr<EVP_PKEY> secret(
      PEM_read_bio_PrivateKey(Reader(key).get(), nullptr, NoPassPhrase, nullptr), EVP_PKEY_free);
  const std::shared_ptr<X509> signed_key(
      PEM_read_bio_X509(Reader(certificate).get(), nullptr, NoPassPhrase, nullptr), X509_free);
  if (secret != nullptr && signed_key != nullptr &&
      X509_check_private_key(signed_key.get(), secret.get()) == 1) {
    return OkStatus();
  }
  return Invalid("expected a private key and its certificate, as PEM text");
}

}  // namespace tflserve::server
