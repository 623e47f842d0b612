package wlac;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import org.omegat.util.Log;

/** Sends JSON requests to the configured server. Thread-safe. */
final class ServerConnection {
    /** A response other than 200. Its message contains none of the translator's text. */
    @SuppressWarnings("serial")
    static final class ErrorResponse extends IOException {
        final int status;

        ErrorResponse(int status, String body) {
            super(status + " " + body);
            this.status = status;
        }

        boolean hasCode(String code) {
            return getMessage().contains("\"code\":" + Json.encodeString(code));
        }
    }

    /** How long no request of a kind is sent after one fails. */
    static final long BACKOFF_MS = 5000;
    private static final int TIMEOUT_MS = 10000;

    private final Settings settings;
    private final String clientId = UUID.randomUUID().toString();
    private volatile String lastError = "";

    ServerConnection(Settings settings) {
        this.settings = settings;
    }

    /** Returns an executor with one thread, which does not keep OmegaT from exiting. */
    static ScheduledExecutorService createExecutor() {
        return Executors.newSingleThreadScheduledExecutor(task -> {
            Thread thread = new Thread(task, "wlac");
            thread.setDaemon(true);
            return thread;
        });
    }

    /** Returns the body of the response. */
    String sendRequest(String method, String path, String body) throws IOException {
        URI uri = URI.create(settings.getValue(Settings.URL).replaceAll("/$", "") + path);
        // No proxy and no redirects: the text goes only to the configured server.
        HttpURLConnection connection = (HttpURLConnection) uri.toURL().openConnection(Proxy.NO_PROXY);
        connection.setRequestMethod(method);
        connection.setConnectTimeout(TIMEOUT_MS);
        connection.setReadTimeout(TIMEOUT_MS);
        connection.setInstanceFollowRedirects(false);
        connection.setDoOutput(true);
        connection.setRequestProperty("Content-Type", "application/json");
        connection.setRequestProperty("X-Wlac-Client", clientId);
        String apiKey = settings.getValue(Settings.API_KEY).trim();
        if (!apiKey.isEmpty()) {
            connection.setRequestProperty("Authorization", "Bearer " + apiKey);
        }
        try (OutputStream output = connection.getOutputStream()) {
            output.write(body.getBytes(UTF_8));
        }
        if (connection.getResponseCode() != 200) {
            throw new ErrorResponse(connection.getResponseCode(), readBody(connection.getErrorStream()));
        }
        lastError = "";
        return readBody(connection.getInputStream());
    }

    /** Logs {@code exception} unless it repeats the last one. */
    void reportError(Exception exception) {
        String message = exception instanceof ErrorResponse ? exception.getMessage() : exception.toString();
        if (!message.equals(lastError)) {
            Log.log("wlac: " + message);
        }
        lastError = message;
    }

    /** Returns "" if the last request succeeded. */
    String getLastError() {
        return lastError;
    }

    private static String readBody(InputStream stream) {
        if (stream == null) {
            return "";
        }
        try (Scanner scanner = new Scanner(stream, "UTF-8").useDelimiter("\\A")) {
            return scanner.hasNext() ? scanner.next() : "";
        }
    }
}
