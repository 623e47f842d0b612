import java.awt.Component;
import java.awt.KeyboardFocusManager;
import javax.swing.MenuSelectionManager;
import javax.swing.Timer;
import org.omegat.core.Core;
import org.omegat.core.CoreEvents;
import org.omegat.core.data.SourceTextEntry;
import org.omegat.core.events.IEntryEventListener;
import org.omegat.gui.editor.autocompleter.AutoCompleter;
import org.omegat.gui.editor.autocompleter.AutoCompleterItem;
import org.omegat.gui.editor.autocompleter.AutoCompleterListView;

/** A plug-in for tests. It prints each new state of OmegaT's window as a line of standard output. */
public final class OmegatProbe implements IEntryEventListener {
    private final Timer timer = new Timer(20, event -> printState());
    private String lastState = "";

    public static void loadPlugins() {
        CoreEvents.registerEntryEventListener(new OmegatProbe());
    }

    @Override
    public void onEntryActivated(SourceTextEntry entry) {
        timer.start();
    }

    @Override
    public void onNewFile(String fileName) {}

    private void printState() {
        if (Core.getEditor().getCurrentTranslation() == null) {
            return;
        }
        Component focusOwner = KeyboardFocusManager.getCurrentKeyboardFocusManager().getFocusOwner();
        AutoCompleter completer = (AutoCompleter) Core.getEditor().getAutoCompleter();
        String item = "";
        if (completer.isVisible() && completer.getCurrentView().getName().equals("wlac")) {
            Object value = ((AutoCompleterListView) completer.getCurrentView()).getList().getSelectedValue();
            item = ((AutoCompleterItem) value).payload;
        }
        String state = String.join("\t", "probe",
                focusOwner == null ? "" : focusOwner.getClass().getSimpleName(),
                String.valueOf(MenuSelectionManager.defaultManager().getSelectedPath().length),
                Core.getEditor().getCurrentEntry().getSrcText(), Core.getEditor().getCurrentTranslation(), item,
                Core.getMatcher().getActiveMatch() == null ? "" : Core.getMatcher().getActiveMatch().source,
                Core.getGlossary().getText().replaceAll("\\s+", " "));
        if (!state.equals(lastState)) {
            System.out.println(lastState = state);
        }
    }
}
