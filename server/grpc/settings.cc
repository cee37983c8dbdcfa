#include "server/grpc/settings.h"

#include <grpcpp/resource_quota.h>

#include <charconv>
#include <map>
#include <sstream>

#include "runtime/base/text.h"
#include "server/repository/config.h"
#include "server/system/files.h"
#include "server/system/tls.h"

namespace tflserve::server {
namespace {

namespace tls = grpc::experimental;

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(
    std::shared_ptr<tls::CertificateProviderInterface> provider, bool verify_clients) {
  tls::TlsServerCredentialsOptions options(std::move(provider));
  options.watch_identity_key_cert_pairs();
  if (verify_clients) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFromSslConfig(
    const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(const SslConfig config, ParseSslConfig(text));
  RETURN_IF_ERROR(CheckKeyPair(config.key, config.certificate));
  const std::vector<tls::IdentityKeyCertPair> identity = {{config.key, config.certificate}};
  return TlsCredentials(
      std::make_shared<tls::StaticDataCertificateProvider>(config.client_ca, identity),
      !config.client_ca.empty());
}

using Arguments = std::map<std::string, std::string>;

StatusOr<Arguments> ChannelArguments(const ServeOptions& options) {
  Arguments arguments = {
      {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, std::to_string(1 << 22)},
      {GRPC_ARG_MAX_CONCURRENT_STREAMS, "2048"},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, "20000"},
      {GRPC_ARG_ENABLE_CHANNELZ, "0"},
      // Clients and proxies may keep an idle connection alive with pings.
      {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, "1"},
      {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, "5000"},
  };
  // Replies are never compressed, and each filter that is left out saves every call some time.
  arguments[GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION] = "0";
  if (!options.grpc_compression) arguments[GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION] = "0";
  if (options.max_connection_age_seconds > 0) {
    arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] =
        std::to_string(static_cast<int>(options.max_connection_age_seconds * 1000));
  }
  std::istringstream list(options.grpc_channel_arguments);
  for (std::string item; std::getline(list, item, ',');) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) {
      return Invalid("--grpc_channel_arguments has {}; expected KEY=VALUE", Quoted(item));
    }
    arguments[item.substr(0, equals)] = item.substr(equals + 1);
  }
  if (arguments.contains(GRPC_ARG_MINIMAL_STACK)) {
    return Invalid("{} would switch off the limit on request size", GRPC_ARG_MINIMAL_STACK);
  }
  return arguments;
}

}  // namespace

StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const TlsOptions& files) {
  if (!files.ssl_config_file.empty()) {
    auto credentials = CredentialsFromSslConfig(files.ssl_config_file);
    RETURN_IF_ERROR(Within("--ssl_config_file", credentials.status()));
    return credentials;
  }
  if (files.cert_file.empty()) return grpc::InsecureServerCredentials();
  constexpr unsigned kRereadSeconds = 1;
  return TlsCredentials(std::make_shared<tls::FileWatcherCertificateProvider>(
                            files.key_file, files.cert_file, files.client_ca_file, kRereadSeconds),
                        !files.client_ca_file.empty());
}

Status Configure(const ServeOptions& options, grpc::ServerBuilder& builder) {
  ASSIGN_OR_RETURN(const Arguments arguments, ChannelArguments(options));
  for (const auto& [key, text] : arguments) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc() && *end == '\0') {
      builder.AddChannelArgument(key, number);
    } else {
      builder.AddChannelArgument(key, text);
    }
  }
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_request_bytes));
  // gRPC inflates a message before it checks its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, options.grpc_compression);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, options.grpc_compression);
  constexpr int kMostReflectionThreads = 8;
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(
      quota.Resize(TransportBytes(options)).SetMaxThreads(kMostReflectionThreads));
  return OkStatus();
}

}  // namespace tflserve::server
