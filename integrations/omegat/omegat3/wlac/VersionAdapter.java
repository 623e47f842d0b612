package wlac;

import java.util.List;
import javax.swing.JMenuItem;
import javax.swing.JOptionPane;
import org.omegat.core.Core;
import org.omegat.gui.glossary.GlossaryEntry;
import org.omegat.gui.glossary.GlossaryTextArea;

/** The calls that differ between versions of OmegaT, for those before 4.1. */
final class VersionAdapter {
    private VersionAdapter() {}

    static List<GlossaryEntry> getDisplayedTerms() {
        return GlossaryPane.getEntries();
    }

    /** Adds Options > wlac. */
    static void addSettingsPage(Settings settings, ServerConnection server) {
        JMenuItem item = new JMenuItem("wlac...");
        item.addActionListener(event -> showDialog(new SettingsPanel(settings, server)));
        Core.getMainWindow().getMainMenu().getOptionsMenu().add(item);
    }

    private static void showDialog(SettingsPanel panel) {
        while (JOptionPane.showConfirmDialog(Core.getMainWindow().getApplicationFrame(), panel, "wlac",
                JOptionPane.OK_CANCEL_OPTION, JOptionPane.PLAIN_MESSAGE) == JOptionPane.OK_OPTION) {
            if (panel.validateValues()) {
                panel.saveValues();
                return;
            }
        }
    }

    /** Never instantiated. These versions expose the pane's entries to subclasses only. */
    @SuppressWarnings("serial")
    private abstract static class GlossaryPane extends GlossaryTextArea {
        GlossaryPane() {
            super(null);
        }

        static List<GlossaryEntry> getEntries() {
            return nowEntries;
        }
    }
}
