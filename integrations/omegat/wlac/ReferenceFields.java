package wlac;

import java.util.ArrayList;
import java.util.List;
import org.omegat.core.Core;
import org.omegat.core.matching.NearString;
import org.omegat.gui.glossary.GlossaryEntry;
import org.omegat.gui.matches.IMatcher;

/** A request's {@code matches} and {@code terms}, from OmegaT's panes. Used on the UI thread only. */
final class ReferenceFields {
    private static final int MAX_MATCHES = 20;
    private static final int MAX_TERMS = 100;
    private static final int MAX_TERM_LENGTH = 200;
    /** For each field. With over twice as much in both, the server would not treat a request as a keystroke. */
    private static final int MAX_FIELD_LENGTH = 4000;

    private NearString activeMatch;
    private List<String[]> matches = new ArrayList<>();

    String encodeFields() {
        IMatcher matcher = Core.getMatcher();
        if (matcher.getActiveMatch() != activeMatch) {
            activeMatch = matcher.getActiveMatch();
            matches = readMatches(matcher);
        }
        return "\"matches\":" + encodePairs(matches, MAX_MATCHES) + ",\"terms\":" + encodePairs(readTerms(), MAX_TERMS);
    }

    /** Returns the active match first. IMatcher shows only that one, so this activates each in turn. */
    private List<String[]> readMatches(IMatcher matcher) {
        List<String[]> pairs = new ArrayList<>();
        int activeIndex = 0;
        NearString previous = null;
        for (int index = 0; index < MAX_MATCHES; index++) {
            matcher.setActiveMatch(index); // has no effect past the last one
            NearString match = matcher.getActiveMatch();
            if (match == previous) {
                break;
            }
            activeIndex = match == activeMatch ? index : activeIndex;
            if (!match.fuzzyMark) { // a PO file's unreviewed guess would count as an exact match
                pairs.add(match == activeMatch ? 0 : pairs.size(), new String[] {match.source, match.translation});
            }
            previous = match;
        }
        matcher.setActiveMatch(activeIndex);
        return pairs;
    }

    private static List<String[]> readTerms() {
        List<String[]> pairs = new ArrayList<>();
        List<GlossaryEntry> entries = VersionAdapter.getDisplayedTerms();
        for (GlossaryEntry entry : entries == null ? new ArrayList<GlossaryEntry>() : entries) {
            for (String target : entry.getLocTerms(true)) {
                if (Math.max(entry.getSrcText().length(), target.length()) <= MAX_TERM_LENGTH) {
                    pairs.add(new String[] {entry.getSrcText(), target});
                }
            }
        }
        return pairs;
    }

    /** Omits the pairs that have a blank side or exceed a limit, since the server would reject the request. */
    private static String encodePairs(List<String[]> pairs, int maxCount) {
        List<String> objects = new ArrayList<>();
        int remainingLength = MAX_FIELD_LENGTH;
        for (String[] pair : pairs) {
            if (hasText(pair[0]) && hasText(pair[1]) && objects.size() < maxCount) {
                int length = pair[0].length() + pair[1].length();
                if (length <= remainingLength) {
                    remainingLength -= length;
                    objects.add("{" + Json.encodePair(pair[0], pair[1]) + "}");
                }
            }
        }
        return "[" + String.join(",", objects) + "]";
    }

    private static boolean hasText(String text) {
        return text != null && !text.matches("(?U)\\s*");
    }
}
