package wlac;

import org.omegat.core.data.ProjectProperties;

/** The JSON that the plug-in needs. OmegaT's builds share no JSON library. */
final class Json {
    private Json() {}

    /** Returns the members {@code source} and {@code target}, without braces. */
    static String encodePair(String source, String target) {
        return "\"source\":" + encodeString(source) + ",\"target\":" + encodeString(target);
    }

    /** Returns the members {@code source_lang} and {@code target_lang}, without braces. */
    static String encodeLanguages(ProjectProperties project) {
        return "\"source_lang\":" + encodeString(project.getSourceLanguage().getLanguage())
                + ",\"target_lang\":" + encodeString(project.getTargetLanguage().getLanguage());
    }

    /** Returns {@code text} as a JSON string, with its quotation marks. */
    static String encodeString(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char codeUnit : text.toCharArray()) {
            boolean needsEscape = codeUnit < ' ' || codeUnit == '"' || codeUnit == '\\';
            json.append(needsEscape ? String.format("\\u%04x", (int) codeUnit) : codeUnit);
        }
        return json.append('"').toString();
    }

    /** Unescapes {@code json}, the contents of a JSON string without its quotation marks. */
    static String decodeString(String json) {
        StringBuilder text = new StringBuilder();
        for (int index = 0; index < json.length(); index++) {
            char codeUnit = json.charAt(index);
            if (codeUnit == '\\' && json.charAt(++index) == 'u') {
                codeUnit = (char) Integer.parseInt(json.substring(index + 1, (index += 4) + 1), 16);
            } else if (codeUnit == '\\') {
                int escapeIndex = "bfnrt".indexOf(json.charAt(index));
                codeUnit = escapeIndex < 0 ? json.charAt(index) : "\b\f\n\r\t".charAt(escapeIndex);
            }
            text.append(codeUnit);
        }
        return text.toString();
    }
}
