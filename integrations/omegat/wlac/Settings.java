package wlac;

import java.io.IOException;
import java.io.Reader;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Locale;
import java.util.Properties;
import org.omegat.core.data.ProjectProperties;
import org.omegat.util.Log;

/** Stored apart from omegat.prefs, which others can read and users attach to bug reports. Thread-safe. */
final class Settings {
    static final String URL = "url";
    static final String API_KEY = "api_key";
    private static final String PROJECT_PREFIX = "project.";

    private final Path path;
    private final Properties savedValues = new Properties();

    Settings(Path path) {
        this.path = path;
        if (Files.exists(path)) {
            try (Reader reader = Files.newBufferedReader(path)) {
                savedValues.load(reader);
            } catch (IOException | IllegalArgumentException exception) {
                Log.log("wlac: cannot read " + path + ": " + exception);
            }
        }
    }

    /** Each OmegaT project names its own wlac project, so that no client's segments reach another's memory. */
    static String getProjectKey(ProjectProperties project) {
        return PROJECT_PREFIX + project.getProjectRoot();
    }

    static String getDefault(String key) {
        return key.startsWith(PROJECT_PREFIX) ? "" : readEnvironment(key, key.equals(URL) ? "http://127.0.0.1:8000" : "");
    }

    /** Returns the system property wlac.name, else the environment variable WLAC_NAME, else {@code fallback}. */
    private static String readEnvironment(String name, String fallback) {
        String value = System.getProperty("wlac." + name, System.getenv("WLAC_" + name.toUpperCase(Locale.ROOT)));
        return value != null ? value : fallback;
    }

    /** WLAC_PROJECT applies to every OmegaT project, so it is only ever read. */
    String getSuggestionProject(ProjectProperties project) {
        String name = getValue(getProjectKey(project));
        return name.isEmpty() ? readEnvironment("project", "") : name;
    }

    String getValue(String key) {
        return savedValues.getProperty(key, getDefault(key));
    }

    /** A default is not stored, so that it follows the environment. */
    void setValue(String key, String value) {
        if (value.equals(getDefault(key))) {
            savedValues.remove(key);
        } else {
            savedValues.setProperty(key, value);
        }
    }

    void save() throws IOException {
        Path temporaryPath = Files.createTempFile(path.getParent(), "wlac", ".tmp"); // readable by its owner only
        try (Writer writer = Files.newBufferedWriter(temporaryPath)) {
            savedValues.store(writer, null);
        }
        Files.move(temporaryPath, path, StandardCopyOption.ATOMIC_MOVE);
    }
}
