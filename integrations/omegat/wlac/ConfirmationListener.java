package wlac;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Objects;
import java.util.UUID;
import org.omegat.core.Core;
import org.omegat.core.data.EntryKey;
import org.omegat.core.data.IProject;
import org.omegat.core.data.ProjectProperties;
import org.omegat.core.data.SourceTextEntry;
import org.omegat.core.data.TMXEntry;
import org.omegat.core.events.IEntryEventListener;
import org.omegat.core.events.IProjectEventListener;

/** OmegaT has no event for a confirmation, so this compares the active segment's stored translation on others. */
final class ConfirmationListener implements IEntryEventListener, IProjectEventListener {
    private final ConfirmationQueue queue;
    private final Settings settings;
    private IProject project;
    private SourceTextEntry entry;
    private TMXEntry previousTranslation;

    ConfirmationListener(ConfirmationQueue queue, Settings settings) {
        this.queue = queue;
        this.settings = settings;
    }

    @Override
    public synchronized void onEntryActivated(SourceTextEntry newEntry) {
        sendChangedTranslation();
        project = Core.getProject();
        entry = project.isProjectLoaded() ? newEntry : null;
        previousTranslation = entry == null ? null : project.getTranslationInfo(entry);
    }

    @Override
    public void onNewFile(String fileName) {}

    @Override
    public synchronized void onProjectChanged(PROJECT_CHANGE_TYPE type) {
        sendChangedTranslation();
        if (type == PROJECT_CHANGE_TYPE.CLOSE) {
            project = null;
            entry = null;
        }
    }

    synchronized void close() {
        sendChangedTranslation();
        queue.close();
    }

    private void sendChangedTranslation() {
        if (entry == null) {
            return;
        }
        TMXEntry previous = previousTranslation;
        TMXEntry current = project.getTranslationInfo(entry);
        previousTranslation = current;
        boolean isSameKind = previous.defaultTranslation == current.defaultTranslation;
        if (isSameKind && Objects.equals(previous.translation, current.translation)) {
            return;
        }
        boolean isAlternativeRemoved = !previous.defaultTranslation && current.defaultTranslation;
        // A closed project may report every segment as untranslated.
        if (previous.isTranslated() && (isAlternativeRemoved || !current.isTranslated()) && project.isProjectLoaded()) {
            sendTranslation(previous.defaultTranslation, "");
        }
        if (current.isTranslated()) {
            sendTranslation(current.defaultTranslation, current.translation);
        }
    }

    /** A blank {@code target} deletes the segment. */
    private void sendTranslation(boolean isDefault, String target) {
        ProjectProperties properties = project.getProjectProperties();
        String name = settings.getValue(Settings.getProjectKey(properties));
        if (!name.isEmpty()) {
            // As in OmegaT's own memory, the repetitions of a source share their default translation.
            EntryKey key = entry.getKey();
            String context = isDefault ? "" : String.join("\0", key.file, key.id, key.prev, key.next, key.path);
            String identity = String.join("\0", properties.getProjectRoot(), key.sourceText, context);
            queue.add(name, "omegat-" + UUID.nameUUIDFromBytes(identity.getBytes(UTF_8)),
                    "{" + Json.encodePair(entry.getSrcText(), target) + "," + Json.encodeLanguages(properties) + "}");
        }
    }
}
