// An Iceberg REST catalog on loopback, for the interop tests. Only the routing is ours: Iceberg's Java library parses
// each request and applies it, and the AWS SDK for Java works out the signature that it must have.
//
// Usage: java -cp JARS JavaCatalog.java PORT ACCESS_KEY SECRET_KEY REGION SERVICE
//
// Each warehouse that a client asks for is a catalog of its own. Its name is also its location, and the prefix of its
// routes. Metadata files stay in memory, and GET files/{location} below a table says whether one exists.

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.time.Clock;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.inmemory.InMemoryCatalog;
import org.apache.iceberg.inmemory.InMemoryFileIO;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.signer.Aws4Signer;
import software.amazon.awssdk.auth.signer.params.Aws4SignerParams;
import software.amazon.awssdk.http.SdkHttpFullRequest;
import software.amazon.awssdk.http.SdkHttpMethod;
import software.amazon.awssdk.regions.Region;

public record JavaCatalog(AwsBasicCredentials keys, Region region, String service) {
  static final ObjectMapper JSON =
      new ObjectMapper()
          .setVisibility(PropertyAccessor.FIELD, Visibility.ANY)
          .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
          .setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE);
  static final Map<String, InMemoryCatalog> CATALOGS = new ConcurrentHashMap<>();
  static final Map<String, Integer> STATUSES =
      Map.of(
          "IllegalArgumentException", 400,
          "ValidationException", 400,
          "SecurityException", 403,
          "NoSuchNamespaceException", 404,
          "NoSuchTableException", 404,
          "AlreadyExistsException", 409,
          "CommitFailedException", 409);

  public static void main(String[] args) throws IOException {
    RESTSerializers.registerAll(JSON);
    var catalog = new JavaCatalog(AwsBasicCredentials.create(args[1], args[2]), Region.of(args[3]), args[4]);
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/v1/", catalog::serve);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
    System.out.println("listening");
  }

  void serve(HttpExchange exchange) throws IOException {
    byte[] body = exchange.getRequestBody().readAllBytes();
    int status = 200;
    Object answer;
    try {
      checkSignature(exchange, body);
      answer = route(exchange, body);
    } catch (Exception e) {
      String type = e.getClass().getSimpleName();
      status = STATUSES.getOrDefault(type, 500);
      answer = Map.of("error", Map.of("code", status, "type", type, "message", String.valueOf(e.getMessage())));
    }
    byte[] text = JSON.writeValueAsBytes(answer);
    exchange.sendResponseHeaders(status, text.length);
    exchange.getResponseBody().write(text);
    exchange.close();
  }

  // checkSignature signs the request as it arrived, and compares. A header X-Team must be among the signed ones.
  void checkSignature(HttpExchange exchange, byte[] body) {
    var headers = exchange.getRequestHeaders();
    String given = headers.getFirst("Authorization");
    if (given == null) {
      throw new SecurityException("no signature");
    }
    var request =
        SdkHttpFullRequest.builder()
            .method(SdkHttpMethod.fromValue(exchange.getRequestMethod()))
            .uri(URI.create("http://" + headers.getFirst("Host") + exchange.getRequestURI()))
            .contentStreamProvider(() -> new ByteArrayInputStream(body));
    for (String name : (given.replaceAll(".*SignedHeaders=([^,]*),.*", "$1") + ";x-team").split(";")) {
      if (headers.containsKey(name)) {
        request.putHeader(name, headers.get(name));
      }
    }
    Instant time = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(headers.getFirst("X-Amz-Date"), Instant::from);
    var scope =
        Aws4SignerParams.builder()
            .awsCredentials(keys)
            .signingRegion(region)
            .signingName(service)
            .signingClockOverride(Clock.fixed(time, ZoneOffset.UTC))
            .build();
    String wanted = Aws4Signer.create().sign(request.build(), scope).firstMatchingHeader("Authorization").get();
    if (!wanted.equals(given)) {
      throw new SecurityException("wrong signature");
    }
  }

  static Object route(HttpExchange exchange, byte[] body) throws IOException {
    // The parts are "", "v1", the prefix, "namespaces", a namespace, "tables" and a table.
    String[] parts = exchange.getRequestURI().getRawPath().split("/");
    if (parts[2].equals("config")) {
      String warehouse = exchange.getRequestURI().getQuery().substring("warehouse=".length());
      return Map.of("defaults", Map.of(), "overrides", Map.of("prefix", URLEncoder.encode(warehouse, UTF_8)));
    }
    InMemoryCatalog catalog = CATALOGS.computeIfAbsent(URLDecoder.decode(parts[2], UTF_8), JavaCatalog::open);
    if (parts.length == 4) {
      return CatalogHandlers.createNamespace(catalog, JSON.readValue(body, CreateNamespaceRequest.class));
    }
    if (parts.length == 6) {
      return CatalogHandlers.createTable(catalog, Namespace.of(parts[4]), JSON.readValue(body, CreateTableRequest.class));
    }
    var table = TableIdentifier.of(parts[4], parts[6]);
    if (parts.length == 9) {
      var files = (InMemoryFileIO) catalog.loadTable(table).io();
      return Map.of("exists", files.fileExists(URLDecoder.decode(parts[8], UTF_8)));
    }
    if (exchange.getRequestMethod().equals("GET")) {
      return CatalogHandlers.loadTable(catalog, table);
    }
    return CatalogHandlers.updateTable(catalog, table, JSON.readValue(body, UpdateTableRequest.class));
  }

  static InMemoryCatalog open(String warehouse) {
    var catalog = new InMemoryCatalog();
    catalog.initialize("test", Map.of("warehouse", warehouse));
    return catalog;
  }
}
