package wlac;

import java.io.IOException;
import java.io.UnsupportedEncodingException;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.omegat.util.Log;
import wlac.ServerConnection.ErrorResponse;

/** Sends confirmed segments on its own thread, and retries them for as long as OmegaT runs. */
final class ConfirmationQueue {
    private static final long CLOSE_TIMEOUT_MS = 2000;

    private final ServerConnection server;
    private final ScheduledExecutorService executor = ServerConnection.createExecutor();
    /** Used on the executor's thread only. A later confirmation of a segment replaces an earlier one. */
    private final Map<String, String> bodiesByPath = new LinkedHashMap<>();

    ConfirmationQueue(ServerConnection server) {
        this.server = server;
        executor.scheduleWithFixedDelay(this::sendPending, 0, ServerConnection.BACKOFF_MS, TimeUnit.MILLISECONDS);
    }

    void add(String project, String segmentId, String body) {
        executor.execute(() -> {
            bodiesByPath.put("/projects/" + encodePathSegment(project) + "/segments/" + segmentId, body);
            sendPending();
        });
    }

    /** Makes a last attempt, and delays OmegaT's exit by {@code CLOSE_TIMEOUT_MS} at most. */
    void close() {
        executor.execute(() -> {
            sendPending();
            if (!bodiesByPath.isEmpty()) {
                Log.log("wlac: " + bodiesByPath.size() + " confirmed segments were not sent");
            }
        });
        executor.shutdown();
        try {
            executor.awaitTermination(CLOSE_TIMEOUT_MS, TimeUnit.MILLISECONDS);
        } catch (InterruptedException exception) {
            Thread.currentThread().interrupt();
        }
    }

    private void sendPending() {
        for (String path : new ArrayList<>(bodiesByPath.keySet())) {
            String body = bodiesByPath.remove(path);
            try {
                server.sendRequest("PUT", path, body);
            } catch (IOException | RuntimeException exception) {
                server.reportError(exception);
                if (!(exception instanceof ErrorResponse && isInvalidSegment((ErrorResponse) exception))) {
                    bodiesByPath.put(path, body); // last, so that it blocks no other segment
                    return;
                }
            }
        }
    }

    private static boolean isInvalidSegment(ErrorResponse response) {
        return response.status == 413 || response.status == 422;
    }

    private static String encodePathSegment(String text) {
        try {
            return URLEncoder.encode(text, "UTF-8").replace("+", "%20");
        } catch (UnsupportedEncodingException exception) {
            throw new AssertionError(exception);
        }
    }
}
