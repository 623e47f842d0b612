package wlac;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Derives a request's {@code word_ended} and {@code rejected} from the edit that led to it. */
final class TypingState {
    private static final int MAX_REJECTED_WORDS = 50;
    private static final int MAX_REJECTED_WORD_LENGTH = 200;
    /** A phrase that was visible for less time has not been read, so typing past it rejects nothing. */
    private static final long MIN_READING_MS = 300;
    /** Group 1 is the space, punctuation and tags before the word; group 2 is the word. */
    private static final Pattern FIRST_WORD_PATTERN = Pattern.compile(
            "((?:<[^<>]*>|\\{+[^{}]*\\}+|&#?\\w+;|[^\\p{L}\\p{N}])*+)"
            + "((?:[\\p{L}\\p{N}][\\p{L}\\p{M}\\p{N}]*+"
            + "(?:(?:[-\u2010\u2011]|(?<=\\d)[.,](?=\\d))[\\p{L}\\p{M}\\p{N}]++)*+)?)");

    final List<String> rejectedWords = new ArrayList<>();
    boolean isWordEnded;

    private String source = "";
    private String left = "";
    private String right = "";
    private String leftAfterAccept;
    private String phraseText = "";
    private long phraseTimeMs;

    /** Returns {@code text} up to the end of its first word, with the next space if {@code right} needs one. */
    static String getFirstWord(String text, String right) {
        int end = matchFirstWord(text).end();
        boolean needsSpace = !right.isEmpty() && Character.isLetterOrDigit(right.codePointAt(0));
        return text.substring(0, needsSpace && text.startsWith(" ", end) ? end + 1 : end);
    }

    /** Call before each request. {@code isListVisible} refers to the list of the previous one. */
    void updateText(String newSource, String newLeft, String newRight, boolean isListVisible) {
        boolean isSameContext = newSource.equals(source) && newRight.equals(right);
        if (isSameContext && newLeft.equals(left) && leftAfterAccept == null) {
            return;
        }
        isWordEnded = newLeft.equals(leftAfterAccept);
        if (!isWordEnded && isSameContext && newLeft.length() == left.length() + 1 && newLeft.startsWith(left)) {
            boolean wasRead = isListVisible && System.currentTimeMillis() - phraseTimeMs >= MIN_READING_MS;
            updateRejectedWords(wasRead ? phraseText : "", newLeft.charAt(left.length()));
        } else {
            rejectedWords.clear();
        }
        source = newSource;
        left = newLeft;
        right = newRight;
        leftAfterAccept = null;
        phraseText = "";
    }

    void recordShownPhrase(String text) {
        if (!text.equals(phraseText)) {
            phraseText = text;
            phraseTimeMs = System.currentTimeMillis();
        }
    }

    void recordAccept(String text, int replaceBefore) {
        leftAfterAccept = left.substring(0, Math.max(left.length() - replaceBefore, 0)) + text;
    }

    /** Returns the text after the caret that remains if an edit deletes {@code replaceAfter} code units. */
    String getTextAfter(int replaceAfter) {
        return right.substring(Math.min(replaceAfter, right.length()));
    }

    private void updateRejectedWords(String shownText, char typed) {
        Matcher match = matchFirstWord(shownText);
        boolean continuesWord = Character.isLetterOrDigit(typed) || typed == '-';
        if (!continuesWord) {
            rejectedWords.clear();
        }
        String word = match.group(2);
        boolean isTypedPast = match.group(1).trim().isEmpty()
                && (continuesWord || (Character.isWhitespace(typed) && !match.group(1).isEmpty()));
        if (isTypedPast && !word.isEmpty() && word.length() <= MAX_REJECTED_WORD_LENGTH
                && !rejectedWords.contains(word)) {
            rejectedWords.add(word);
        }
        if (rejectedWords.size() > MAX_REJECTED_WORDS) {
            rejectedWords.remove(0);
        }
    }

    private static Matcher matchFirstWord(String text) {
        Matcher matcher = FIRST_WORD_PATTERN.matcher(text);
        matcher.lookingAt(); // always true: both groups may be empty
        return matcher;
    }
}
