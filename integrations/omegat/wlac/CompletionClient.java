package wlac;

import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.omegat.core.data.ProjectProperties;
import wlac.ServerConnection.ErrorResponse;

/** Client for POST /complete. */
final class CompletionClient {
    static final class Suggestion {
        final boolean isPhrase;
        final String text;
        final double confidence;
        final int replaceBefore;
        final int replaceAfter;

        Suggestion(Matcher match) {
            isPhrase = match.group(1) != null;
            text = Json.decodeString(match.group(2));
            confidence = Double.parseDouble(match.group(3));
            replaceBefore = Integer.parseInt(match.group(4));
            replaceAfter = Integer.parseInt(match.group(5));
        }
    }

    private static final Pattern SUGGESTION_PATTERN = Pattern.compile(
            "(\"phrase\":)?\\{\"text\":\"((?:[^\"\\\\]++|\\\\.)*+)\",\"confidence\":([^,]+),"
            + "\"replace_before\":(\\d+),\"replace_after\":(\\d+)");

    private final ServerConnection server;
    private final ReferenceFields referenceFields = new ReferenceFields();

    CompletionClient(ServerConnection server) {
        this.server = server;
    }

    /** Returns the members of the request, except {@code project}. Runs on the UI thread. */
    String encodeFields(String source, String left, String right, ProjectProperties project, TypingState state) {
        String rejected = state.rejectedWords.stream().map(Json::encodeString).collect(joining(","));
        return "\"source\":" + Json.encodeString(source)
                + ",\"left\":" + Json.encodeString(left)
                + ",\"right\":" + Json.encodeString(right)
                + ",\"phrase\":true,\"word_ended\":" + state.isWordEnded + ",\"rejected\":[" + rejected + "],"
                + Json.encodeLanguages(project) + "," + referenceFields.encodeFields();
    }

    /** Returns any phrase, then the words. Logs and rethrows a failure. {@code project} may be empty. */
    List<Suggestion> fetchSuggestions(String fields, String project) throws IOException {
        String projectField = project.isEmpty() ? "" : ",\"project\":" + Json.encodeString(project);
        try {
            return parseSuggestions(server.sendRequest("POST", "/complete", "{" + fields + projectField + "}"));
        } catch (IOException | RuntimeException exception) {
            if (!project.isEmpty() && exception instanceof ErrorResponse
                    && ((ErrorResponse) exception).hasCode("unknown_project")) {
                return fetchSuggestions(fields, ""); // the first confirmation will create it
            }
            server.reportError(exception);
            throw exception;
        }
    }

    private static List<Suggestion> parseSuggestions(String responseBody) {
        List<Suggestion> suggestions = new ArrayList<>();
        Matcher matcher = SUGGESTION_PATTERN.matcher(responseBody);
        while (matcher.find()) {
            Suggestion suggestion = new Suggestion(matcher);
            suggestions.add(suggestion.isPhrase ? 0 : suggestions.size(), suggestion);
        }
        return suggestions;
    }
}
