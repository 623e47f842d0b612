package wlac;

import java.awt.Component;
import java.awt.KeyboardFocusManager;
import java.awt.event.KeyEvent;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.swing.SwingUtilities;
import javax.swing.text.JTextComponent;
import org.omegat.core.Core;
import org.omegat.core.data.ProjectProperties;
import org.omegat.core.data.SourceTextEntry;
import org.omegat.gui.editor.EditorTextArea3;
import org.omegat.gui.editor.autocompleter.AutoCompleterItem;
import org.omegat.gui.editor.autocompleter.AutoCompleterListView;
import wlac.CompletionClient.Suggestion;

/** OmegaT queries this view twice per keystroke on its UI thread. It sends one request, on a worker thread. */
final class CompletionView extends AutoCompleterListView {
    /** How long the UI thread waits for a response. Most arrive in time, so the list does not flicker. */
    private static final int UI_TIMEOUT_MS = 10;
    /** Enter accepts an item while the list is open, so it opens automatically only for a likely item. */
    private static final double MIN_POPUP_CONFIDENCE = 0.2;
    private static final List<Suggestion> NO_SUGGESTIONS = Collections.emptyList();

    private final CompletionClient client;
    private final Settings settings;
    private final TypingState typingState = new TypingState();
    private final FinalSpaceListener finalSpaceListener = new FinalSpaceListener();
    private final ExecutorService executor = ServerConnection.createExecutor();
    private volatile String latestRequest = "";
    private volatile long backoffEndTimeMs;
    private boolean isAcceptingFirstWord;
    private CompletableFuture<List<Suggestion>> latestResponse = CompletableFuture.completedFuture(NO_SUGGESTIONS);
    private JTextComponent editor;

    CompletionView(CompletionClient client, Settings settings) {
        super("wlac");
        this.client = client;
        this.settings = settings;
    }

    @Override
    public List<AutoCompleterItem> computeListData(String left, boolean isAutomaticPopup) {
        List<Suggestion> suggestions = getSuggestions(left);
        List<AutoCompleterItem> items = new ArrayList<>();
        if (!isAutomaticPopup || (!suggestions.isEmpty() && shouldOpenList(suggestions.get(0), left))) {
            for (Suggestion suggestion : suggestions) {
                String[] extras = {"" + suggestion.replaceAfter};
                String label = suggestion.text.trim();
                if (items.isEmpty() || !items.get(0).payload.trim().equals(label)) { // a phrase may be one word
                    items.add(new AutoCompleterItem(suggestion.text, extras, suggestion.replaceBefore));
                }
                if (suggestion.isPhrase) {
                    typingState.recordShownPhrase(suggestion.text);
                }
            }
        }
        return items;
    }

    /** Ctrl+Right accepts the first word of the selected item. OmegaT itself accepts all of it on Enter. */
    @Override
    public boolean processKeys(KeyEvent event) {
        if (event.getKeyCode() != KeyEvent.VK_RIGHT || event.getModifiersEx() != KeyEvent.CTRL_DOWN_MASK
                || event.getID() != KeyEvent.KEY_PRESSED) {
            return super.processKeys(event);
        }
        isAcceptingFirstWord = true;
        try {
            completer.doSelection();
        } finally {
            isAcceptingFirstWord = false;
        }
        return true;
    }

    /** Called when an item is accepted. OmegaT replaces the selection, so select the range, which may pass the caret. */
    @Override
    public AutoCompleterItem getSelectedValue() {
        AutoCompleterItem item = super.getSelectedValue();
        if (item == null) {
            return null;
        }
        int replaceAfter = Integer.parseInt(item.extras[0]);
        if (isAcceptingFirstWord) {
            String firstWord = TypingState.getFirstWord(item.payload, typingState.getTextAfter(replaceAfter));
            item = new AutoCompleterItem(firstWord, item.extras, item.replacementLength);
        }
        if (editor.getSelectedText() == null) {
            int caret = editor.getCaretPosition();
            editor.select(caret - item.replacementLength, caret + replaceAfter);
        }
        typingState.recordAccept(item.payload, item.replacementLength);
        String language = Core.getProject().getProjectProperties().getTargetLanguage().getLanguageCode();
        finalSpaceListener.recordAccept(item.payload.endsWith(" ") && typingState.getTextAfter(replaceAfter).isEmpty(),
                editor.getSelectionStart() + item.payload.length(), language.equalsIgnoreCase("fr"));
        return item;
    }

    /** The leading space stops Swing from rendering a label that starts with an HTML tag as HTML. */
    @Override
    public String itemToString(AutoCompleterItem item) {
        return " " + item.payload.trim();
    }

    private static boolean shouldOpenList(Suggestion top, String left) {
        String word = top.text.trim(); // the text includes the spaces that the word needs
        boolean isFullyTyped = top.replaceBefore == word.length() && left.endsWith(word);
        return (top.isPhrase || (top.replaceBefore > 0 && !isFullyTyped)) && top.confidence >= MIN_POPUP_CONFIDENCE;
    }

    /** Returns no suggestions if the response is late, and refreshes the list when it arrives. */
    private List<Suggestion> getSuggestions(String left) {
        SourceTextEntry entry = Core.getEditor().getCurrentEntry();
        String translation = Core.getEditor().getCurrentTranslation();
        if (!findEditor() || entry == null || translation == null || !translation.startsWith(left)) {
            return NO_SUGGESTIONS;
        }
        ProjectProperties project = Core.getProject().getProjectProperties();
        String right = translation.substring(left.length());
        typingState.updateText(entry.getSrcText(), left, right, completer.isVisible());
        String request = client.encodeFields(entry.getSrcText(), left, right, project, typingState);
        if (request.equals(latestRequest)) {
            return latestResponse.getNow(NO_SUGGESTIONS);
        }
        if (System.currentTimeMillis() < backoffEndTimeMs) {
            return NO_SUGGESTIONS;
        }
        boolean isWorkerIdle = latestResponse.isDone();
        latestRequest = request;
        String projectName = settings.getSuggestionProject(project);
        latestResponse = CompletableFuture.supplyAsync(() -> sendRequest(request, projectName), executor);
        try {
            return latestResponse.get(isWorkerIdle ? UI_TIMEOUT_MS : 0, TimeUnit.MILLISECONDS);
        } catch (TimeoutException | InterruptedException | ExecutionException exception) {
            latestResponse.thenAccept(suggestions -> SwingUtilities.invokeLater(() -> {
                if (!suggestions.isEmpty() && request.equals(latestRequest) && getFocusOwner() == editor) {
                    completer.textDidChange();
                }
            }));
            return NO_SUGGESTIONS;
        }
    }

    /** Ignores the temporary change of focus while the list opens. */
    private static Component getFocusOwner() {
        return KeyboardFocusManager.getCurrentKeyboardFocusManager().getPermanentFocusOwner();
    }

    /** Finds the editor pane by its focus: AutoCompleter.getEditor is not public from OmegaT 4.0 on. */
    private boolean findEditor() {
        Component focusOwner = getFocusOwner();
        if (editor == null && focusOwner instanceof EditorTextArea3) {
            editor = (JTextComponent) focusOwner;
            editor.addKeyListener(finalSpaceListener);
        }
        return editor != null;
    }

    /** Runs on the worker thread. Skips {@code request} if it is superseded, or during a backoff. */
    private List<Suggestion> sendRequest(String request, String projectName) {
        try {
            boolean shouldSend = request.equals(latestRequest) && System.currentTimeMillis() >= backoffEndTimeMs;
            return shouldSend ? client.fetchSuggestions(request, projectName) : NO_SUGGESTIONS;
        } catch (IOException | RuntimeException exception) {
            backoffEndTimeMs = System.currentTimeMillis() + ServerConnection.BACKOFF_MS;
            return NO_SUGGESTIONS;
        }
    }
}
